package cuda

// These methods queue the kernels of a step, layer by layer, and may be captured in a graph.

// aside queues work on the side stream, after all that is queued so far.
func (p *plan) aside(work func()) {
	c := p.owner
	record(c.handover, c.compute)
	follow(c.side, c.handover)
	p.stream, p.forked = c.side, true
	work()
	p.stream = c.compute
}

// rejoin has later work wait for the side stream.
func (p *plan) rejoin() {
	if !p.forked {
		return
	}
	record(p.owner.handover, p.owner.side)
	follow(p.owner.compute, p.owner.handover)
	p.forked = false
}

func (p *plan) gather() {
	p.ChecksInputs = truth(p.products[0].forward == byCuBLAS && p.inputsAreChecked(0))
	p.launch("gather", ceil(roundUp(int(p.Rows), rowUnit), int(p.GatherRows)), int(p.StepCount))
}

// forwardPass takes the batch to the last layer's outputs.
func (p *plan) forwardPass() {
	if p.viewed {
		p.aside(p.view)
	}
	first := 0
	if p.net.EmbeddingBag != nil {
		p.lookUp()
		first = 1
	} else {
		p.gather()
		p.rejoin()
	}
	for i := first; i < len(p.layers); i++ {
		if p.products[i].forward == byCuBLAS {
			p.forwardByCuBLAS(i)
		} else {
			p.forward(&p.layers[i], p.products[i].forward)
		}
	}
}

func (p *plan) view() {
	x, y := p.gridOver(p.layers, 1)
	p.launch("view", x, y)
}

func (p *plan) scoreBlocks() int { return 2 * p.hardware.processors }

func (p *plan) score() {
	lanes := warpThreads
	if p.last().Out <= fewOutputs {
		lanes = fewLanes
	}
	p.Layer = *p.last()
	p.launch("score", min(p.blocksFor(int(p.Rows)*lanes), p.scoreBlocks()), 1)
}

// backToLowest finds the deltas down to the lowest layer that learns, and beside them the gradients of the layers
// above it. It calls passed for each of those, once nothing more will read its weights.
func (p *plan) backToLowest(passed func(layer int)) {
	for i := len(p.layers) - 1; i > p.lowest; i-- {
		p.aside(func() { p.weightGradients(i) })
		p.backward(&p.layers[i-1], &p.layers[i], p.products[i].backward)
		passed(i)
	}
}

// backwardPass follows score, and leaves the gradient in parts.
func (p *plan) backwardPass() {
	p.backToLowest(func(int) {})
	if p.tableLearns() {
		p.rejoin() // for the sorted entries
	}
	p.aside(p.biasGradients)
	if p.tableLearns() {
		p.tableGradient()
	} else if p.lowest < len(p.layers) {
		p.weightGradients(p.lowest)
	}
	p.rejoin()
}

// updatesEarly reports whether updates run beside the backward pass. cuBLAS's bf16 products are so short that they
// leave the memory idle.
func (p *plan) updatesEarly() bool {
	return p.storesBF16 && p.Clip == 0 && p.lowest < len(p.layers)-1
}

// backwardAndUpdate updates each layer once the pass has gone back through it. If gate finds an overflow, the layers
// above may have taken the step already, by a finite gradient.
func (p *plan) backwardAndUpdate() {
	p.aside(p.biasGradients)
	p.backToLowest(func(layer int) {
		p.aside(func() { p.updateLayer(layer) })
	})
	p.weightGradients(p.lowest)
	p.updateLayer(p.lowest)
	p.rejoin()
}

func (p *plan) updateLayer(i int) {
	one := *p
	one.Learning += address(i * sizeOf[layer]())
	one.LearningCount = 1
	one.InParts = 1
	blocks, _ := p.gridOver(p.learning[i:i+1], 4)
	one.launch("update", blocks, 1)
}

func (p *plan) weightGradients(i int) {
	l := &p.layers[i]
	if l.Adapter >= 0 {
		p.adapterGradients(int(l.Adapter))
	} else if l.Parts != 0 {
		p.gradient(l, p.products[i].gradient)
	}
}

// adapterGradients treats a pair of adapters as two layers with no activation.
func (p *plan) adapterGradients(first int) {
	down, up := &p.learning[first], &p.learning[first+1]
	p.forward(down, p.adapterProducts[first].forward)
	p.backward(down, up, p.adapterProducts[first+1].backward)
	p.gradient(down, p.adapterProducts[first].gradient)
	p.gradient(up, p.adapterProducts[first+1].gradient)
}

func (p *plan) quads(l *layer) int { return int(p.Rows) * int(l.Columns) / 4 }

func (p *plan) forward(l *layer, t tile) {
	p.Layer = *l
	p.launch("forward"+t.String(), t.count(int(p.Rows), int(l.Columns)), int(l.Variants-l.SharedVariant))
}

func (p *plan) backward(l, next *layer, t tile) {
	p.Layer, p.Next = *l, *next
	if t == byCuBLAS {
		p.backwardByCuBLAS(l, next)
		return
	}
	p.launch("backward"+t.String(), t.count(int(p.Rows), int(l.Columns)), int(next.Variants-next.SharedVariant))
}

func (p *plan) gradient(l *layer, t tile) {
	p.Layer = *l
	if t == byCuBLAS {
		p.gradientByCuBLAS(l)
		return
	}
	p.launch("gradient"+t.String(), t.count(int(l.Depth), int(l.Columns)), int(l.Variants*l.Splits))
}

func (p *plan) biasGradients() {
	slabs := 0
	for _, l := range p.learning {
		if l.BiasParts != 0 && l.Gated == 0 {
			slabs += ceil(int(l.Columns), biasSlab) * int(l.Variants)
		}
	}
	if slabs > 0 {
		p.launch("biasGradients", slabs, int(p.Strips))
	}
}

// gridOver returns the grid of a kernel that deals out layers, with so many elements for a thread at a time.
func (p *plan) gridOver(layers []layer, each int) (x, y int) {
	const mostLayers = 8
	largest := 0
	for _, l := range layers {
		largest = max(largest, l.elements())
	}
	return min(p.blocksFor(largest/each), 8*p.hardware.processors), max(1, min(len(layers), mostLayers))
}

func (p *plan) updateGrid() (x, y int) {
	x, y = p.gridOver(p.learning, 4)
	if p.Clip > 0 && p.tableLearns() { // its norm is taken too
		x = max(x, p.hardware.processors)
	}
	return x, y
}

// total adds up the gradient, if it is in parts. For clipping it also takes the sums of squares.
func (p *plan) total(inParts bool) {
	p.InParts = truth(inParts)
	x, y := p.updateGrid()
	p.launch("total", x, y)
}

// apply updates the weights.
func (p *plan) apply(inParts, withTable bool) {
	if p.Clip > 0 {
		p.total(inParts)
		p.launch("gradientNorm", 1, 1)
		inParts = false
	}
	if withTable && p.tableLearns() {
		p.aside(p.updateTable)
	}
	p.InParts = truth(inParts)
	x, y := p.updateGrid()
	p.launch("update", x, y)
	p.rejoin()
}

// train queues the steps. With learns they update the weights, and otherwise the one step leaves its whole gradient.
func (p *plan) train(learns bool) {
	p.Training = 1
	if p.persistent != nil {
		p.persist(learns && p.Clip == 0)
		if learns && p.Clip > 0 {
			p.apply(false, false)
		}
		return
	}
	p.forwardPass()
	p.score()
	if learns && p.updatesEarly() {
		p.backwardAndUpdate()
		return
	}
	p.backwardPass()
	if learns {
		p.apply(true, true)
	} else {
		p.total(true)
	}
}
