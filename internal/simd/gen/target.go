package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type (
	op     = operand.Op
	mem    = operand.Mem
	vector = reg.VecVirtual
	scalar = reg.GPVirtual
)

// A target emits the kernels of one instruction set and element size.
type target struct {
	*build.Context
	name      string
	bytes     int // of a vector
	size      int // of an element
	lanes     int
	paired    bool // an element of a product's factor is two bf16 numbers
	kernels   []kernel
	constants []uint64
	labels    int
	args      reg.Register // points at the current kernel's arguments
}

// A kernel is a finished function and its place in the Go table.
type kernel struct{ field, symbol, args string }

func newTarget(isa string, bytes, size int) *target {
	return &target{
		Context: build.NewContext(),
		name:    fmt.Sprintf("%sf%d", isa, 8*size),
		bytes:   bytes, size: size, lanes: bytes / size,
	}
}

func (t *target) avx512() bool { return t.bytes == 64 }

// pick chooses by element size.
func pick[V any](t *target, single, double V) V {
	if t.size == 4 {
		return single
	}
	return double
}

// kernel emits the function for a table field such as "dense[2]".
func (t *target) kernel(field, args string, body func()) {
	symbol := t.name + "_" + strings.NewReplacer("][", "_", "[", "_", "]", "").Replace(field)
	t.kernels = append(t.kernels, kernel{field, symbol, args})
	t.Function(symbol)
	t.Attributes(attr.NOSPLIT)
	t.SignatureExpr("func(args *byte)")
	t.labels = 0
	t.args = t.Load(t.Param("args"), t.GP64())
	body()
	t.VZEROUPPER()
	t.RET()
}

// field addresses a field of the current kernel's argument struct.
func (t *target) field(name string) mem {
	args := t.kernels[len(t.kernels)-1].args
	return mem{Symbol: operand.Symbol{Name: args + "_" + name}, Base: t.args}
}

// arg loads an integer or pointer field.
func (t *target) arg(name string) scalar { return t.copyOf(t.field(name)) }

// realArg broadcasts a float64 field, rounded to the element type.
func (t *target) realArg(name string) vector {
	if t.size == 8 {
		return t.broadcast(t.field(name))
	}
	v := t.zero()
	t.VCVTSD2SS(t.field(name), v.AsX(), v.AsX())
	return t.broadcast(v.AsX())
}

func (t *target) copyOf(src op) scalar {
	r := t.GP64()
	t.MOVQ(src, r)
	return r
}

func (t *target) zeroScalar() scalar { return t.copyOf(imm(0)) }

func imm(n int) op { return operand.U32(n) }

func at(base reg.Register, offset int) mem { return mem{Base: base, Disp: offset} }

func indexed(base, index reg.Register, scale int) mem {
	return mem{Base: base, Index: index, Scale: uint8(scale)}
}

// label returns a new label, to be placed with here.
func (t *target) label(name string) operand.LabelRef {
	t.labels++
	return operand.LabelRef(fmt.Sprintf("%s%d", name, t.labels))
}

func (t *target) here(l operand.LabelRef) { t.Label(string(l)) }

// loopHead places a label at which a hot loop starts.
// It must not follow another label: Go's assembler hangs on a jump to PCALIGN.
func (t *target) loopHead(name string) operand.LabelRef {
	l := t.label(name)
	t.emitRaw("PCALIGN", imm(32))
	t.here(l)
	return l
}

// repeat emits body, to run count times. The count is at least 1, and is used up.
func (t *target) repeat(count scalar, body func()) {
	head := t.loopHead("repeat")
	body()
	t.DECQ(count)
	t.JNZ(head)
}

// unrolled emits body, to run count times: so many in a turn, and then the rest singly. The count is used up.
func (t *target) unrolled(count scalar, inATurn int, body func()) {
	rest := t.label("rest")
	t.SUBQ(imm(inATurn), count)
	t.JLT(rest)
	head := t.loopHead("turn")
	for range inATurn {
		body()
	}
	t.SUBQ(imm(inATurn), count)
	t.JGE(head)
	t.here(rest)
	t.ADDQ(imm(inATurn), count)
	done := t.label("done")
	t.JZ(done)
	t.repeat(count, body)
	t.here(done)
}

// sweep emits body for each step bytes from 0 up to end, at least once.
func (t *target) sweep(end op, step int, body func(offset scalar)) {
	offset := t.zeroScalar()
	head := t.loopHead("sweep")
	body(offset)
	t.ADDQ(imm(step), offset)
	t.CMPQ(offset, end)
	t.JLT(head)
}

// acrossLine emits body for each vector of a cache line, with their instructions in turn. One long formula would fill
// the core's queue before the next could start. Body may not branch.
func (t *target) acrossLine(body func(offset int)) {
	file, _ := t.Result() // any error is reported with the assembly
	functions := file.Functions()
	function := functions[len(functions)-1]
	first, vectors := len(function.Nodes), 64/t.bytes
	for i := range vectors {
		body(i * t.bytes)
	}
	emitted := slices.Clone(function.Nodes[first:])
	each := len(emitted) / vectors
	for i, node := range emitted {
		function.Nodes[first+i%each*vectors+i/each] = node
	}
}

// when emits body, to run only if value equals want.
func (t *target) when(value, want op, body func()) {
	skip := t.label("skip")
	t.CMPQ(value, want)
	t.JNE(skip)
	body()
	t.here(skip)
}

// constant broadcasts x from the target's table of constants.
func (t *target) constant(x float64) vector {
	return t.bits(pick(t, uint64(math.Float32bits(float32(x))), math.Float64bits(x)))
}

func (t *target) bits(pattern uint64) vector {
	if !slices.Contains(t.constants, pattern) {
		t.constants = append(t.constants, pattern)
	}
	table := operand.NewStaticSymbol("constants")
	return t.broadcast(operand.NewDataAddr(table, 8*slices.Index(t.constants, pattern)))
}

func (t *target) emitConstants() {
	t.StaticGlobal("constants")
	t.DataAttributes(attr.RODATA | attr.NOPTR)
	for _, pattern := range t.constants {
		t.AppendDatum(operand.U64(pattern))
	}
}

// emitRaw emits an instruction with operands that avo cannot check. It must
// write no register, and read only the argument pointer.
func (t *target) emitRaw(opcode string, operands ...op) {
	t.Instruction(&ir.Instruction{Opcode: opcode, Operands: operands, Inputs: []op{t.args}})
}
