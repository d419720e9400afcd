package cuda

import (
	"fmt"
	"math"
	"slices"

	"github.com/convoy/convoy/kernels"
)

// hardware is what the choice of kernels depends on.
type hardware struct {
	arch        int // such as 90
	processors  int
	sharedLimit int // in bytes, for a block
	cooperative bool
}

// hasFastTF32 reports whether three products on tensor cores beat one in ordinary float32.
// They do on the GPUs for data centres, whose second digit is 0, and not on sm_120.
func (h hardware) hasFastTF32() bool { return (h.arch%10 == 0 && h.arch < 110) || h.arch == 103 }

// A tile is the part of a product that one block computes. The zero tile stands for no product.
type tile struct {
	rows, columns int
	warpsDown     int // on tensor cores
}

var (
	byCuBLAS    = tile{rows: -1}
	plainTile   = tile{rows: 32, columns: 32}
	tensorTiles = []tile{{128, 128, 2}, {128, 64, 4}, {32, 64, 2}, {128, 16, 8}}
)

func (t tile) isOwn() bool { return t.rows > 0 }

func (t tile) String() string { return fmt.Sprintf("%dx%d", t.rows, t.columns) }

// count returns the tiles in a product.
func (t tile) count(rows, columns int) int { return ceil(rows, t.rows) * ceil(columns, t.columns) }

// products are how a layer's are computed. Backward is the one that reads its weights, for the layer below.
type products struct{ forward, backward, gradient tile }

// A choice is the kernels that run a network.
type choice struct {
	plain           bool
	exact           bool   // products on tensor cores keep float32's accuracy
	storesBF16      bool   // activations, and a copy of the weights
	persistentKind  string // the kernel that takes many steps in a launch, if there is one
	tileRows        int    // of the narrow kernel
	sharers         int    // lanes of the narrow kernel that add up a weight's gradients
	viewsTable      bool   // bags are summed from a copy of the table in int16
	sortsByKing     bool   // and in the order of their kings
	products        []products
	adapterProducts []products
}

// wideWork is the multiplications from which a product may go to cuBLAS.
var wideWork = 1 << 27

// choose settles the kernels. It depends only on the net, the options and the hardware, so a rerun rounds alike.
func (p *plan) choose(o *Options) choice {
	c := choice{plain: o.Plain || p.size == 8 || p.hardware.arch < 80}
	c.exact = c.plain || o.Tensor == ""
	if !c.plain && !o.Forward {
		c.persistentKind, c.tileRows = p.choosePersistent()
	}
	if c.persistentKind == "narrow" {
		c.sharers = p.sharersFor(c.tileRows)
	}
	if p.net.EmbeddingBag != nil && !o.Plain {
		p.chooseLookUp(&c)
	}
	anyWide := slices.ContainsFunc(p.layers, p.isWide) && c.persistentKind == ""
	c.storesBF16 = anyWide && !c.plain && o.Tensor == "bf16" && p.isPlainMLP()
	ownIsFaster := !c.plain && c.exact && p.hardware.hasFastTF32()
	for _, l := range p.layers {
		switch {
		case l.Depth == 0: // a table
			c.products = append(c.products, products{})
		case c.storesBF16 || (anyWide && p.isWide(l) && !ownIsFaster):
			c.products = append(c.products, products{byCuBLAS, byCuBLAS, byCuBLAS})
		default:
			c.products = append(c.products, p.ownProducts(l, c.plain))
		}
	}
	if p.adapts {
		for _, l := range p.learning {
			c.adapterProducts = append(c.adapterProducts, p.ownProducts(l, c.plain))
		}
	}
	return c
}

// chooseLookUp takes the copy and the sort where a batch is large enough to repay them.
func (p *plan) chooseLookUp(c *choice) {
	const unitsOfAThread, bagsOfAThread = 8, 4
	c.viewsTable = p.net.Quantisers != nil && p.bag.entries >= 2*int(p.Sparse.Inputs)
	threads := p.room * p.net.EmbeddingBag.Bags / bagsOfAThread * int(p.Sparse.Columns) / unitsOfAThread
	c.sortsByKing = c.viewsTable && p.bag.positions && p.fillsGPU(threads)
}

func (p *plan) isWide(l layer) bool {
	in, out := int(l.In), int(l.Out)
	return l.Variants == 1 && p.capacity*in*out >= wideWork && min(in, out) >= min(128, wideWork)
}

// isPlainMLP reports whether the net is dense layers whose weights are read as they are stored.
func (p *plan) isPlainMLP() bool {
	return p.net.EmbeddingBag == nil && p.net.Variants <= 1 && !p.viewed
}

func (p *plan) ownProducts(l layer, plain bool) products {
	if plain {
		return products{plainTile, plainTile, plainTile}
	}
	depth, columns := int(l.Depth), int(l.Columns)
	return products{
		forward:  p.quickest(p.capacity, columns, depth, false),
		backward: p.quickest(p.capacity, depth, columns, false),
		gradient: p.quickest(depth, columns, p.capacity, true),
	}
}

// quickest returns the tile with the least estimate of time, in cycles of a multiprocessor.
func (p *plan) quickest(rows, columns, depth int, splits bool) (best tile) {
	const perTurn, perBlock, perElement = 250, 1500, 0.15
	least := math.Inf(1)
	for _, t := range tensorTiles {
		parts := 1
		if splits {
			parts = p.splitsFor(t, rows, columns)
		}
		waves := ceil(t.count(rows, columns)*parts, p.hardware.processors)
		turns := ceil(ceil(depth, parts), tensorDepth) + 1 // the epilogue takes about as long as one
		cycles := float64(waves) * (perBlock + float64(turns)*(perTurn+perElement*float64(t.rows*t.columns)))
		if cycles < least {
			best, least = t, cycles
		}
	}
	return best
}

// splitsFor returns the parts that a gradient's sum over the batch is cut into, so that it fills the GPU.
func (p *plan) splitsFor(t tile, rows, columns int) int {
	const most, leastRows = 32, 64
	if !t.isOwn() {
		return 1
	}
	blocks := p.hardware.processors
	if t == plainTile {
		blocks *= 4
	}
	return max(1, min(blocks/t.count(rows, columns), p.capacity/leastRows, most))
}

// The depths that a block takes at a time.
const plainDepth, tensorDepth = 64, 32

func (p *plan) productModule(t tile) module {
	c := constants{"TILE_ROWS": t.rows, "TILE_COLUMNS": t.columns, "TILE_DEPTH": plainDepth}
	c["ACTIVATION"] = int(indexOf(kernels.Activations, p.net.ActivationOf(0)))
	if p.net.IsMixed() {
		c["ACTIVATION"] = -1
	}
	if t == plainTile {
		return p.newModule(t.String(), c.String(), 2*plainDepth*(t.rows+rowGap)*p.size, "operand", "plain", "product")
	}
	panel := func(n int) int { return max(n*(tensorDepth+rowGap), tensorDepth*(n+rowGap)) }
	stageBytes := 4 * (panel(t.rows) + panel(t.columns))
	stages := min(p.hardware.sharedLimit/stageBytes, 3)
	c["TILE_DEPTH"] = tensorDepth
	c["WARPS_DOWN"] = t.warpsDown
	c["STAGES"] = stages
	c["EXACT"] = int(truth(p.exact))
	bytes := max(stages*stageBytes, 4*t.rows*(t.columns+rowGap))
	return p.newModule(t.String(), c.String(), bytes, "operand", "tensor", "tiled", "product")
}
