package cuda

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// wideWork is the multiplications from which cuBLAS is chosen for a product.
var wideWork = 1 << 27

const (
	sharedLimit = 48 << 10 // that a block has on every GPU
	deepRows    = 2048     // from which a batch fills the GPU by its rows alone
)

// A plan says which kernels run a network, and holds their arguments.
type plan struct {
	argument
	layers    []layer
	wide      []bool // by layer: its products are cuBLAS's
	room      int    // rows in each buffer
	fused     string // the kernel's name, if the network is narrow
	fusedRows int    // in a block
	size      int    // of an element, in bytes

	owner      *context
	functions  map[string]handle
	blas       handle
	arithmetic int32 // cuBLAS's compute type
}

func ceil(n, unit int) int { return (n + unit - 1) / unit }

// padded suits the alignment of tensor cores.
func padded(n int) int32 { return int32(8 * ceil(n, 8)) }

func newPlan(net kernels.Net, o *Options, element simd.Element) *plan {
	p := &plan{size: element.Size(), functions: map[string]handle{}}
	p.Count, p.Lowest, p.Clip, p.Splits = int32(net.Layers()), int32(o.Lowest(net)), o.Clip, 1
	p.Activation, p.Loss = int32(slices.Index(kernels.Activations, net.Activation)), int32(slices.Index(kernels.Losses, net.Loss))
	rowBytes := 0
	for l := range net.Layers() {
		in, out := net.Widths[l], net.Widths[l+1]
		next := layer{Offset: p.Size, In: int32(in), Out: int32(out), Depth: padded(in + 1), Columns: padded(out), OutputStride: padded(out + 1)}
		if slices.Contains(o.Frozen, l) {
			next.Frozen = 1
		}
		p.layers, p.Size = append(p.layers, next), p.Size+int64(next.Depth)*int64(next.Columns)
		p.wide = append(p.wide, o.Capacity*in*out >= wideWork && min(in, out) >= min(128, wideWork))
		p.Widest, p.Room = max(p.Widest, int32(in+1), int32(out)), max(p.Room, int32(min((in+1)*int(next.Columns+1), sharedLimit)))
		rowBytes += int(next.Depth+3*next.OutputStride) * p.size
	}
	// A small batch still gets room to score many rows at once.
	p.room = max(o.Capacity, min(1024, 64<<20/rowBytes))
	p.room = ceil(p.room, blockWarps*manyRows) * blockWarps * manyRows
	if slices.Contains(p.wide, true) {
		for l := range p.wide {
			p.wide[l] = p.wide[l] || o.Capacity > deepRows // cuBLAS splits a deep sum itself
		}
		return p
	}
	p.Splits = int32(max(1, min(o.Capacity/256, 64, 1<<24/int(p.Size))))
	for _, rows := range []int{1, manyRows} {
		if p.fusedBytes(blockWarps*rows) <= sharedLimit && (rows == 1 || o.Capacity > deepRows) {
			p.fused, p.fusedRows = map[int]string{1: "fusedFew", manyRows: "fusedMany"}[rows], blockWarps*rows
		}
	}
	return p
}

func (p *plan) fusedBytes(rows int) int { return (int(p.Room) + 2*rows*int(p.Widest)) * p.size }

// prepare loads the kernels, and allocates what they work on.
func (p *plan) prepare(c *context, program *Program, rule simd.Rule, tensor string) {
	p.owner, p.Rule = c, int32(rule)
	var module handle
	check("loading the kernels", driver.LoadModule(&module, &program.cubin[0]))
	c.own(func() status { return driver.UnloadModule(module) })
	for _, name := range kernelNames {
		var function handle
		check("finding the kernel "+name, driver.Function(&function, module, name))
		p.functions[name] = function
	}
	for _, array := range []*address{&p.W, &p.M, &p.V}[:1+rule] {
		*array = c.allocate("the weights and their moments", p.bytes())
	}
	p.Gradient = c.allocate("the gradients", int(p.Splits)*p.bytes())
	rows := func(width int32) address { return c.allocate("a batch's activations", p.room*int(width)*p.size) }
	input := rows(p.layers[0].Depth)
	for i := range p.layers {
		l := &p.layers[i]
		l.Input, l.Output, l.Slope, l.Delta = input, rows(l.OutputStride), rows(l.Columns), rows(l.Columns)
		input = l.Output
	}
	p.Blocks = int32(p.blocksFor(int(p.Size)))
	p.Scores, p.Squares = c.allocate("the losses", p.room*3*8), c.allocate("the losses", int(p.Blocks)*8)
	p.Tally, p.Layers = c.allocate("the losses", len(bytesOf(&tally{}))), c.allocate("the layers", len(simd.As[byte](p.layers)))
	c.sendNow(p.Layers, simd.As[byte](p.layers))
	p.Rows = int32(p.room)
	if p.launch("ones", 0, p.blocksFor(p.room), 1, 0); slices.Contains(p.wide, true) {
		p.prepareBLAS(tensor)
	}
}

var kernelNames = []string{
	"gather", "ones", "activate", "gate", "score", "addScores", "forward", "backward", "gradient",
	"fusedFew", "fusedMany", "total", "gradientNorm", "update",
}

func (p *plan) bytes() int { return int(p.Size) * p.size }

func (p *plan) prepareBLAS(tensor string) {
	if err := cublasLibrary.load(&cublas, p.owner.gpu.driverMajor); err != nil {
		panic(&Error{what: "a network this wide needs cuBLAS", cause: err.Error()})
	}
	p.arithmetic = cmp.Or(map[string]int32{"tf32": computeTF32, "bf16": computeBF16}[tensor], compute32)
	checkWith(cublas.ErrorString, "starting cuBLAS", cublas.Create(&p.blas))
	p.owner.own(func() status { return cublas.Destroy(p.blas) })
	// With its own workspace, cuBLAS allocates nothing inside a graph. Setting the stream resets it, so that comes first.
	const workspace = 32 << 20
	checkWith(cublas.ErrorString, "giving cuBLAS its stream", cublas.SetStream(p.blas, p.owner.compute))
	checkWith(cublas.ErrorString, "giving cuBLAS its workspace", cublas.SetWorkspace(p.blas, handle(p.owner.allocate("cuBLAS's products", workspace)), workspace))
}

// blocksFor returns the grid of a kernel that deals n elements among its threads.
func (p *plan) blocksFor(n int) int { return min(ceil(n, blockThreads), 8*p.owner.gpu.processors) }

func (p *plan) launch(name string, first, x, y, sharedBytes int) {
	p.First = int32(first)
	parameter := unsafe.Pointer(&p.argument)
	check("launching "+name, driver.Launch(p.functions[name], uint32(x), uint32(y), 1, blockThreads, 1, 1, uint32(sharedBytes), p.owner.compute, &parameter, nil))
}
