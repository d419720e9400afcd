package cuda

import (
	"slices"

	"github.com/convoy/convoy/internal/simd"
)

// An allocator returns zeroed memory on the GPU. Its first argument names the use, for the message if there is none.
type allocator func(what string, bytes int) address

// allocate gives the kernels their memory.
func (p *plan) allocate(take allocator) {
	for _, array := range []*address{&p.W, &p.M, &p.V}[:1+simd.Rule(p.Rule).Moments()] {
		*array = take("the weights and their moments", p.bytes())
	}
	p.Gradient = take("the gradients", p.bytes()+p.marks()*p.size)
	p.Base = p.W
	if p.adapts {
		p.Base = take("the weights", int(p.wholeSize)*p.size)
	}
	p.allocateLayers(take)
	p.allocateGradients(take)
	if p.net.EmbeddingBag != nil {
		p.allocateTable(take)
	}
	if p.persistent != nil {
		p.Scratch = take("a batch's activations", p.persistent.scratch*p.size)
	}
	p.Scores = take("the losses", max(p.scoreBlocks(), mostBlocks)*sizeOf[score]())
	p.Tally = take("the losses", sizeOf[tally]())
	p.Arrivals = take("the losses", 4)
	if p.Clip > 0 {
		x, y := p.updateGrid()
		p.SquareCount = int32(x * y)
		p.Squares = take("the gradients", 8*x*y)
	}
	p.Layers = take("the layers", len(simd.As[byte](p.layers)))
	p.Learning = p.Layers
	if p.adapts {
		p.Learning = take("the layers", len(simd.As[byte](p.learning)))
	}
	if slices.ContainsFunc(p.products, func(chosen products) bool { return chosen.forward == byCuBLAS }) {
		p.blas = &blas{workspaces: take("cuBLAS's products", 2*workspaceBytes)}
	}
}

func (p *plan) allocateLayers(take allocator) {
	const what = "a batch's activations"
	rows := func(width int32) address { return take(what, p.room*int(width)*p.storedSize) }
	gathered := max(p.room, p.steps*int(p.StepRows))
	p.Targets = take(what, gathered*int(p.Y.Padded)*p.size)
	if p.net.EmbeddingBag == nil {
		p.Inputs = take(what, gathered*int(p.X.Padded)*p.storedSize)
	}
	p.Logits = take(what, p.room*int(p.last().Columns)*p.size)
	give := func(l *layer, input address) {
		l.Input = input
		l.Output = p.Logits
		if l != p.last() {
			l.Output = rows(l.Columns)
		}
		l.Kept = l.Output
		if keepsApart(l.Activation, l.Drops) {
			l.Kept = rows(l.Columns)
		}
		l.Delta = rows(l.Columns)
	}
	input := p.Inputs
	for i := range p.layers {
		l := &p.layers[i]
		give(l, input)
		input = l.Output
		l.Read = p.at(p.Base, l.Offset)
		if p.copiesWeights() && l.elements() > 0 {
			l.Read = take("the weights", l.elements()*p.storedSize)
		}
	}
	for i := 0; i < len(p.learning) && p.adapts; i += 2 {
		adapted := &p.layers[p.layout.Shapes[i].Layer]
		down, up := &p.learning[i], &p.learning[i+1]
		give(down, adapted.Input)
		down.Read = p.at(p.W, down.Offset)
		up.Read = p.at(p.W, up.Offset)
		up.Input, up.Delta = down.Output, adapted.Delta
	}
}

func (p *plan) copiesWeights() bool { return p.viewed || p.storesBF16 }

func (p *plan) allocateGradients(take allocator) {
	for i := range p.learning {
		l := &p.learning[i]
		if l.Frozen != 0 || p.persistent != nil {
			continue
		}
		l.Parts = p.at(p.Gradient, l.Offset)
		if l.Splits > 1 {
			l.Parts = take("the gradients", int(l.Splits)*l.elements()*p.size)
		}
		if !p.adapts {
			l.BiasParts = take("the gradients", int(l.Variants*p.Strips)*int(l.Columns)*p.size)
		}
	}
}

// prepare loads the kernels, and allocates what they work on.
func (p *plan) prepare(c *context, busy func(func() error) error) {
	const mostGathered = 128 << 20 // bytes
	p.owner = c
	p.stream = c.compute
	p.kernels = c.load(p.modules(), busy)
	p.steps = p.stepsInALaunch(min(mostGathered, c.freeBytes()/64))
	p.allocate(c.allocate)
	c.sendNow(p.Layers, simd.As[byte](p.layers))
	c.sendNow(p.Learning, simd.As[byte](p.learning))
	if p.blas != nil {
		p.blas.start(c)
	}
}
