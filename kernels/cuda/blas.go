package cuda

import (
	"unsafe"

	"github.com/convoy/convoy/internal/simd"
)

const (
	workspaceBytes = 32 << 20
	blasStartBytes = 512 << 20 // a generous guess at what cuBLAS takes to start
)

// A blas is cuBLASLt. With workspaces of its own, it allocates nothing inside a graph.
type blas struct {
	handle     handle
	workspaces address // one for the compute stream, and one for the side stream
}

func checkBLAS(what string, s status) { checkWith(cublas.ErrorString, what, s) }

func (b *blas) start(c *context) {
	if err := cublasLibrary.load(&cublas, c.gpu.major); err != nil {
		panic(&Error{what: "a network this wide needs cuBLAS", cause: err.Error()})
	}
	if s := cublas.Create(&b.handle); s != 0 {
		// It often reports a lack of memory as a plain failure to start.
		exhausted := s == blasOutOfMemory || (s == blasNotStarted && c.freeBytes() < blasStartBytes)
		panic(&Error{"starting cuBLAS", cublas.ErrorString(s), exhausted})
	}
	c.own(func() status { return cublas.Destroy(b.handle) })
}

// A matrix is row-major, with no gap between its rows. A product may read it transposed.
type matrix struct {
	data          address
	rows, columns int32
	size          int // of an element, in bytes
	op            int32
}

func (m matrix) transposed() matrix {
	m.op = transposed
	return m
}

func (p *plan) activations(data address, columns int32) matrix {
	return matrix{data: data, rows: p.Rows, columns: columns, size: p.storedSize}
}

func (p *plan) weights(l *layer) matrix {
	pastBiases := l.Read + address(int(l.Columns)*p.storedSize)
	return matrix{data: pastBiases, rows: l.Depth, columns: l.Columns, size: p.storedSize}
}

// forwardByCuBLAS has cuBLAS add the bias, and apply ReLU, where it can. Its GELU is only an approximation.
func (p *plan) forwardByCuBLAS(i int) {
	l := &p.layers[i]
	p.Layer = *l
	input, output := p.activations(l.Input, l.Depth), p.activations(l.Output, l.Columns)
	biases := l.Read
	if l == p.last() && p.storesBF16 { // cuBLAS takes biases of the output's type
		output.size = p.size
		biases = p.at(p.W, l.Offset)
	}
	epilogue, fuses := map[int32]int32{identity: addBias, relu: addBiasAndReLU}[l.Activation]
	drops := l.Drops != 0 && p.Training != 0
	fuses = fuses && !p.plain && !drops && (l.Activation == identity || p.inputsAreChecked(i))
	if fuses && p.tryMultiply(output, input, p.weights(l), epilogue, biases) {
		return
	}
	p.multiply(output, input, p.weights(l))
	p.launchOver("activate", p.quads(l))
}

// inputsAreChecked reports whether gather or gate will notice an overflow in a layer's inputs.
// cuBLAS's ReLU would hide it from the loss.
func (p *plan) inputsAreChecked(layer int) bool {
	return p.Training != 0 && (layer == 0 || layer > p.lowest)
}

func (p *plan) backwardByCuBLAS(l, next *layer) {
	p.multiply(p.activations(l.Delta, l.Columns), p.activations(next.Delta, next.Columns), p.weights(next).transposed())
	p.launch("gate", ceil(int(l.Columns), biasSlab), int(p.Strips))
}

func (p *plan) gradientByCuBLAS(l *layer) {
	gradient := matrix{data: p.at(l.Parts, int64(l.Columns)), rows: l.Depth, columns: l.Columns, size: p.size}
	p.multiply(gradient, p.activations(l.Input, l.Depth).transposed(), p.activations(l.Delta, l.Columns))
}

func (p *plan) multiply(c, a, b matrix) {
	if !p.tryMultiply(c, a, b, noEpilogue, 0) {
		panic(&Error{what: "multiplying with cuBLAS", cause: "it has no kernel for the product"})
	}
}

var blasTypes = map[int]int32{2: realBF16, 4: real32, 8: real64}

func (p *plan) arithmetic() int32 {
	switch {
	case p.size == 8:
		return compute64
	case p.exact || p.storesBF16:
		return compute32
	}
	return computeTF32
}

// describe returns the matrix as cuBLAS sees it, which is by columns and so transposed.
func (m matrix) describe() (layout handle) {
	described := cublas.NewLayout(&layout, blasTypes[m.size], uint64(m.columns), uint64(m.rows), int64(m.columns))
	checkBLAS("describing a matrix", described)
	return layout
}

func setAttribute[V any](set func(handle, int32, *byte, uint64) status, of handle, attribute int32, value V) {
	checkBLAS("describing a product", set(of, attribute, (*byte)(unsafe.Pointer(&value)), uint64(sizeOf[V]())))
}

// tryMultiply sets c to the epilogue of a b, and reports whether cuBLAS has a kernel for that. It asks for cᵀ = bᵀ aᵀ.
// It takes cuBLAS's first suggestion, since a choice by timing could round differently on a rerun.
func (p *plan) tryMultiply(c, a, b matrix, epilogue int32, bias address) bool {
	var product, preference handle
	checkBLAS("describing a product", cublas.NewProduct(&product, p.arithmetic(), blasTypes[p.size]))
	defer cublas.DestroyProduct(product)
	setAttribute(cublas.SetProduct, product, firstOp, b.op)
	setAttribute(cublas.SetProduct, product, secondOp, a.op)
	if epilogue != noEpilogue {
		setAttribute(cublas.SetProduct, product, epilogueKind, epilogue)
		setAttribute(cublas.SetProduct, product, biasAddress, bias)
	}
	first := b.describe()
	second := a.describe()
	result := c.describe()
	defer cublas.DestroyLayout(first)
	defer cublas.DestroyLayout(second)
	defer cublas.DestroyLayout(result)

	checkBLAS("describing a product", cublas.NewPreference(&preference))
	defer cublas.DestroyPreference(preference)
	setAttribute(cublas.SetPreference, preference, mostWorkspace, uint64(workspaceBytes))
	for attribute, m := range map[int32]matrix{
		firstAlignment: b, secondAlignment: a, sumAlignment: c, resultAlignment: c,
	} {
		setAttribute(cublas.SetPreference, preference, attribute, uint32(min(m.data&-m.data, 256)))
	}
	var best suggestion
	var found int32
	s := cublas.Suggest(p.blas.handle, product, first, second, result, result, preference, 1, &best, &found)
	if s == blasUnsupported || (s == 0 && found == 0) {
		return false
	}
	checkBLAS("choosing cuBLAS's kernel", s)

	factors := simd.As[byte]([]float32{1, 0})
	if p.size == 8 {
		factors = simd.As[byte]([]float64{1, 0})
	}
	workspace := p.blas.workspaces
	if p.stream == p.owner.side {
		workspace += workspaceBytes
	}
	checkBLAS("multiplying with cuBLAS", cublas.Multiply(p.blas.handle, product,
		&factors[0], handle(b.data), first, handle(a.data), second,
		&factors[p.size], handle(c.data), result, handle(c.data), result,
		&best.algorithm, handle(workspace), workspaceBytes, p.stream))
	return true
}
