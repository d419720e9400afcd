package cuda

import (
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A plan says which kernels run a network, and holds their arguments. Making one needs no GPU.
type plan struct {
	argument
	choice
	hardware   hardware
	persistent *persistent

	net              kernels.Net
	layout, whole    *kernels.Layout // on the host: of the parameters, and of the net
	layers, learning []layer         // by shape of whole, and of layout
	wholeSize        int64
	lowest           int // the first layer that learns
	adapts           bool
	dropout          kernels.Dropout
	viewed           bool // a pass reads other weights than those that are stored
	capacity         int  // rows in a step
	room             int  // rows in each buffer
	steps            int  // in a launch, at most
	size, storedSize int  // in bytes, of a weight and of an activation
	bag              bagPlan

	owner   *context
	kernels map[string]kernel
	stream  handle // that work is queued on
	forked  bool   // the side stream has work that the compute stream has not waited for
	blas    *blas
}

func ceil(n, unit int) int { return (n + unit - 1) / unit }

func roundUp(n, unit int) int { return ceil(n, unit) * unit }

// place lays out the dense shapes after any table, and returns the elements of them all.
func place(net kernels.Net, layout *kernels.Layout, o *Options) (layers []layer, size int64) {
	const alignment = 128 // elements
	size = int64(roundUp(layout.Table().End(), alignment))
	for _, s := range layout.Shapes {
		tuning := o.Tuning(net, &s)
		l := layer{
			Offset: size, In: int32(s.In), Out: int32(s.Out),
			Activation: indexOf(kernels.Activations, net.ActivationOf(s.Layer)),
			Variants:   int32(s.Variants), SharedVariant: truth(s.SharedVariant), Adapter: -1,
			Frozen: truth(s.Table || slices.Contains(o.Frozen, s.Layer)),
			Decay:  tuning.Decay, Start: float64(tuning.Start), Limit: tuning.Limit, BiasLimit: tuning.BiasLimit,
		}
		if s.Table {
			l.In, l.Out = 0, int32(net.Passed(0))
		}
		if s.Unbiased {
			l.Activation = identity
		} else if o.Dropout > 0 && s.Layer < net.Layers()-1 {
			l.Drops = 1
			l.MaskFirst = int32(o.Dropout.Mask(s.Layer, 0).First)
		}
		l.Depth = int32(roundUp(int(l.In), unit))
		l.Columns = int32(roundUp(int(l.Out), unit))
		if net.Quantisers != nil {
			grid := net.Quantisers[s.Layer]
			l.Scale, l.BiasScale = grid.Weight, grid.Bias
			l.ReadLimit, l.BiasReadLimit = grid.Limit(), grid.BiasLimit()
		}
		layers = append(layers, l)
		size += int64(roundUp(l.elements(), alignment))
	}
	return layers, size
}

var (
	identity = indexOf(kernels.Activations, kernels.Identity)
	relu     = indexOf(kernels.Activations, kernels.ReLU)
)

// keepsApart reports whether the backward pass needs more of a layer than its outputs.
func keepsApart(activation, drops int32) bool {
	return kernels.Activations[activation].KeepsSum() || (drops != 0 && activation != relu)
}

// elements returns those of a dense layer's weights. A table's layer has none.
func (l *layer) elements() int {
	if l.Depth == 0 {
		return 0
	}
	return int(l.Variants) * int(1+l.Depth) * int(l.Columns)
}

func (p *plan) last() *layer { return &p.layers[len(p.layers)-1] }

// newPlan lays out the net. Its kernels are still to be chosen.
func newPlan[T simd.Float](h hardware, net kernels.Net, o *Options, rule simd.Rule) *plan {
	p := &plan{
		hardware: h, net: net, layout: kernels.LayoutFor[T](net, &o.Options), whole: kernels.NewLayout[T](net),
		lowest: o.Lowest(net), adapts: o.LoRARank > 0, viewed: o.LoRARank > 0 || net.Viewed(),
		capacity: o.Capacity, steps: 1, size: simd.ElementOf[T]().Size(),
	}
	p.layers, p.wholeSize = place(net, p.whole, o)
	p.learning, p.Size = p.layers, p.wholeSize
	if p.adapts {
		p.learning, p.Size = place(net, p.layout, o)
		for i := 0; i < len(p.learning); i += 2 {
			p.layers[p.layout.Shapes[i].Layer].Adapter = int32(i)
		}
	}
	p.Count = int32(len(p.layers))
	p.LearningCount = int32(len(p.learning))
	p.Loss = indexOf(kernels.Losses, net.Loss)
	p.Rule = int32(rule)
	p.Clip = o.Clip
	p.dropout = o.Dropout
	p.KeptScale = o.Dropout.Scale()
	p.DropThreshold = o.Dropout.Mask(0, 0).Threshold
	p.planRows()
	if net.EmbeddingBag != nil {
		p.planTable(o)
	}
	return p
}

func (p *plan) planRows() {
	p.X.Padded = p.layers[0].Depth
	const weightAndKey = 2
	p.Y.Padded = int32(roundUp(int(p.last().Out)+weightAndKey, 4))
	if p.net.Loss == kernels.CrossEntropy {
		p.Y.Padded = 4
	}
	const quadsOfAThread = 4
	p.GatherRows = min(quadsOfAThread*max(1, blockThreads/max(p.X.Padded/4, 1)), blockThreads)
	p.StepRows = int32(roundUp(p.capacity, rowUnit))
	p.Strips = int32(max(1, min(p.capacity/128, 32)))

	// A small batch still gets room to score many rows at once.
	rowBytes := 0
	for _, l := range p.layers {
		rowBytes += int(l.Depth+2*l.Columns) * p.size
	}
	p.room = roundUp(max(p.capacity, min(1024, 16*p.capacity, 64<<20/rowBytes)), rowUnit)
}

// adopt makes the plan one for these kernels.
func (p *plan) adopt(c choice) {
	p.choice = c
	p.storedSize = p.size
	if c.storesBF16 {
		p.storedSize = 2
	}
	for i := range p.learning {
		l := &p.learning[i]
		l.Splits = int32(p.splitsFor(p.learningProducts()[i].gradient, int(l.Depth), int(l.Columns)))
	}
	for i := p.lowest; i < len(p.layers)-1; i++ {
		p.layers[i].Gated = truth(c.products[i+1].backward == byCuBLAS)
	}
	if c.persistentKind != "" {
		p.persistent = persistentKinds[c.persistentKind](p, p.netLayers())
	}
}

func (p *plan) learningProducts() []products {
	if p.adapts {
		return p.adapterProducts
	}
	return p.products
}

// marks returns the elements that follow a gradient: one for each row of a table.
func (p *plan) marks() int { return roundUp(p.layout.Table().Rows, 4) }

func (p *plan) bytes() int { return int(p.Size) * p.size }

// at returns the address of an array's element.
func (p *plan) at(array address, element int64) address { return array + address(int(element)*p.size) }
