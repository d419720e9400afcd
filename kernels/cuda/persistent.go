package cuda

import "unsafe"

// A persistent kernel takes many steps in one launch. source/narrow.cu and source/phased.cu describe the two.
type persistent struct {
	module  module
	blocks  int
	scratch int // elements
}

// persistentKinds lay each kernel out.
var persistentKinds = map[string]func(p *plan, layers []netLayer) *persistent{
	"narrow": (*plan).narrow,
	"phased": (*plan).phased,
}

// choosePersistent returns the kernel that suits the net and the batch, or none.
func (p *plan) choosePersistent() (kind string, tileRows int) {
	const mostLayers = 12 // each is compiled by itself
	if !p.hardware.cooperative || !p.isPlainMLP() || len(p.layers) > mostLayers || p.Size > mostPersistentParameters {
		return "", 0
	}
	if rows := p.narrowRows(); rows > 0 {
		return "narrow", rows
	}
	// Past these, the small tiles' traffic takes longer than launches would.
	const mostRows, mostWork, mostOutputs = 1024, 1 << 27, 64
	if p.capacity <= mostRows && p.capacity*int(p.Size) <= mostWork && p.last().Columns <= mostOutputs {
		return "phased", 0
	}
	return "", 0
}

// mostPersistentParameters keeps the weights and their moments in the L2 cache.
const mostPersistentParameters = 1 << 21

// narrowRows returns the rows in a tile of the narrow kernel, or 0 if the net does not fit.
func (p *plan) narrowRows() int {
	const mostRegisters, perUnit, mostWidth = 130, 10, 256 // for the gradient
	registers := 0
	for _, l := range p.layers {
		if max(l.Depth, l.Columns) > mostWidth {
			return 0
		}
		registers += perUnit * ceil(int(l.Depth/unit*l.Columns/unit), blockWarps)
	}
	if registers > mostRegisters {
		return 0
	}
	for _, rows := range []int{rowUnit, rowUnit / 2, unit} {
		// Larger tiles are more efficient, but a step is quickest when its tiles are spread over many blocks.
		spreads := rows == unit || p.capacity > rows/2*p.hardware.processors
		if spreads && 4*p.layOutNarrow(p.netLayers(), rows)["SHARED_SIZE"] <= p.hardware.sharedLimit {
			return rows
		}
	}
	return 0
}

func (p *plan) netLayers() (all []netLayer) {
	for _, l := range p.layers {
		all = append(all, netLayer{
			Out: l.Out, Depth: l.Depth, Columns: l.Columns, Offset: int32(l.Offset), Frozen: l.Frozen,
			Activation: l.Activation, Drops: l.Drops, MaskFirst: l.MaskFirst, Decay: l.Decay, Start: l.Start,
		})
	}
	return all
}

// An arena hands out places, in elements.
type arena struct{ used int }

func (a *arena) take(n int) int32 {
	a.used += n
	return int32(a.used - n)
}

// placeOutputs gives a layer's outputs their place, and another to anything else that the backward pass keeps.
func (l *netLayer) placeOutputs(memory *arena, size int) {
	l.OutputAt = memory.take(size)
	l.KeptAt = l.OutputAt
	if keepsApart(l.Activation, l.Drops) {
		l.KeptAt = memory.take(size)
	}
}

// layOutNarrow places the layers in shared memory, and returns the places of all else.
func (p *plan) layOutNarrow(layers []netLayer, rows int) constants {
	var memory arena
	deltaSize := 0
	for i := range layers {
		l := &layers[i]
		stride := int(l.Columns) + rowGap
		l.WeightsAt = memory.take(int(1+l.Depth) * stride)
		l.placeOutputs(&memory, rows*stride)
		if i < len(layers)-1 {
			deltaSize = max(deltaSize, rows*stride)
		}
	}
	c := constants{"TILE_ROWS": rows, "DELTA_SIZE": deltaSize}
	c["DELTAS_AT"] = int(memory.take(2 * deltaSize))
	c["BATCHES_AT"] = int(memory.take(2 * rows * int(p.X.Padded+rowGap+p.Y.Padded)))
	c["LOSSES_AT"] = int(memory.take(blockWarps))
	c["SHARED_SIZE"] = memory.used
	return c
}

// narrowWorkers returns the blocks that have tiles. Any others only update.
func (p *plan) narrowWorkers(rows int) int {
	return min(ceil(p.capacity, rows), p.hardware.processors, mostBlocks)
}

// aLaneAdds is how many workers' gradients a lane loads at once.
const aLaneAdds = 18

func (p *plan) sharersFor(rows int) int {
	sharers := 1
	for p.narrowWorkers(rows) > aLaneAdds*sharers {
		sharers *= 2
	}
	return sharers
}

func (p *plan) narrow(layers []netLayer) *persistent {
	workers := p.narrowWorkers(p.tileRows)
	updaters := ceil(int(p.Size)/4*p.sharers, blockThreads)
	c := p.layOutNarrow(layers, p.tileRows)
	c["REPORTS"] = ceil(workers, warpThreads)
	c["SHARERS"] = p.sharers
	c["AHEAD"] = aLaneAdds
	c["SIZE"] = int(p.Size)
	return &persistent{
		module:  p.persistentModule("narrow", layers, c, 4*c["SHARED_SIZE"]),
		blocks:  min(max(workers, updaters), p.hardware.processors, mostBlocks),
		scratch: workers * int(p.Size),
	}
}

func (p *plan) phased(layers []netLayer) *persistent {
	var row, memory arena
	units := 0
	for i := range layers {
		l := &layers[i]
		l.placeOutputs(&row, int(l.Columns))
		l.DeltaAt = row.take(int(l.Columns))
		units = max(units, ceil(p.capacity, unit)*int(l.Columns)/unit)
	}
	memory.take(blockWarps * unit * unit)
	c := constants{"REPORTS": ceil(ceil(p.capacity, unit), warpThreads)}
	c["MOST_DEPTH"] = 128 // that a warp loads at once
	if p.hardware.arch < 90 {
		c["MOST_DEPTH"] = 64 // since addresses take more registers there
	}
	c["OUTPUTS_AT"] = int(memory.take(unit * int(p.last().Columns+rowGap)))
	c["TARGETS_AT"] = int(memory.take(unit * int(p.Y.Padded)))
	c["LOSSES_AT"] = int(memory.take(blockWarps))
	updaters := ceil(int(p.Size), unit*unit*blockWarps)
	return &persistent{
		module:  p.persistentModule("phased", layers, c, 4*memory.used),
		blocks:  min(max(units, updaters), p.hardware.processors, mostBlocks),
		scratch: row.used * int(p.StepRows),
	}
}

func (p *plan) persistentModule(kind string, layers []netLayer, c constants, sharedBytes int) module {
	c["LAYERS"] = len(layers)
	c["LOWEST"] = p.lowest
	c["TARGETS"] = int(p.Y.Padded)
	c["LOSS"] = int(p.Loss)
	c["RULE"] = int(p.Rule)
	c["EXACT"] = int(truth(p.exact))
	return p.newModule("", c.String()+declareNet(layers), sharedBytes, "tensor", "persistent", kind)
}

// stepsInALaunch returns the most steps that a launch takes, when their batches may have this much memory.
// A launch lasts some milliseconds, which signals and checkpoints can wait.
func (p *plan) stepsInALaunch(bytes int) int {
	const mostSteps, mostWork = 256, 1 << 35
	if p.persistent == nil || p.Clip > 0 {
		return 1
	}
	batchBytes := int(p.StepRows) * int(p.X.Padded+p.Y.Padded) * p.size
	return max(1, min(mostSteps, bytes/batchBytes, mostWork/(int(p.StepRows)*int(p.Size))))
}

// persist queues the steps. With learns they update the weights, and otherwise the one step leaves its gradient.
func (p *plan) persist(learns bool) {
	p.gather()
	p.Learns = truth(learns)
	k := p.kernels[p.persistentKind]
	parameter := unsafe.Pointer(&p.argument)
	blocks := uint32(p.persistent.blocks)
	launched := driver.LaunchTogether(k.function, blocks, 1, 1, blockThreads, 1, 1, k.sharedBytes, p.stream, &parameter)
	check("launching "+p.persistentKind, launched)
}
