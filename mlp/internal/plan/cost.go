package plan

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
)

// This file estimates a step on several ranks, in nanoseconds. The terms within a node are those of [cpu.Cost].
// The rest are calculated, for a network of 100 Gbit/s, and no machine has confirmed them.
const (
	linkTime      = 0.32 // for a word of four bytes, on a node's link
	roundTripTime = 5000
	messageTime   = 500 // to start one
	coresInAGPU   = 200 // which compute as fast
)

// nearTheBest is the factor within which the usual way is kept: rank 0 aggregates, and all ranks take samples.
const nearTheBest = 1.1

// A stepCost has the terms of a step, at one size of batch.
type stepCost struct {
	cpu.Cost
	plan      *Plan
	nodeRanks int
	summed    float64 // words in the sum of all gradients
}

func (p *Plan) costOf(samples int) *stepCost {
	c := &stepCost{Cost: cpu.CostOf(p.Net, p.Element, samples), plan: p, nodeRanks: p.Cluster.NodeRanks()}
	if p.LoRARank > 0 { // only the adapters pass between ranks, and are updated
		words := p.words(kernels.AdapterLayout[float32](p.Net, p.LoRARank, p.Frozen).Size)
		c.Update *= words / max(c.Words, 1)
		c.Words = words
	}
	c.summed = c.gradientWords(float64(samples))
	if p.Net.EmbeddingBag != nil {
		updated := c.summed - c.Words
		if p.SparseGradient() && !p.Optimizer.Lazy && !p.Defers { // all rows that the data ever touches
			updated = c.gradientWords(float64(p.Data.Rows)) - c.Words
		}
		c.Cost = c.WithTable(p.entriesPerSample()*p.rowWords(), updated)
	}
	return c
}

func (p *Plan) words(elements int) float64 { return float64(elements*p.Element.Size()) / 4 }

func (p *Plan) rowWords() float64 { return p.words(simd.Padded[float32](p.Net.Widths[1])) }

func (p *Plan) entriesPerSample() float64 {
	lists := p.Data.Lists
	return float64(p.Net.EmbeddingBag.Bags) * float64(lists.Entries) / float64(lists.Rows)
}

// likelyTouched returns how many of a table's rows some entries touch, if each is as likely as any other.
func likelyTouched(rows int, entries float64) float64 {
	return float64(rows) * -math.Expm1(-entries/float64(rows))
}

// gradientWords returns the size of the gradient of some samples.
func (c *stepCost) gradientWords(samples float64) float64 {
	p := c.plan
	if !p.SparseGradient() {
		return c.Words
	}
	return c.Words + likelyTouched(p.Net.Widths[0], samples*p.entriesPerSample())*p.rowWords()
}

// speed returns the number of cores that a rank is worth, when so many ranks share the batch.
func (c *stepCost) speed(workers int) float64 {
	if c.plan.Cluster.GPUs {
		return coresInAGPU
	}
	own := c.Cost
	own.Batch = (c.Batch + workers - 1) / workers
	_, time := own.Threads(c.plan.Cluster.Threads)
	return own.Alone() / time
}

// alone returns the step's time on one rank.
func (c *stepCost) alone() float64 { return c.Alone() / c.speed(1) }

// spread returns how many of the first ranks are on the first node, and how many nodes they take.
func (c *stepCost) spread(workers int) (near, nodes int) {
	return min(workers, c.nodeRanks), min(ceilDiv(workers, c.nodeRanks), c.plan.Cluster.Nodes)
}

// inbound returns the time of a node's sum on a link.
func (c *stepCost) inbound() float64 {
	if c.plan.BF16Wire {
		return linkTime * c.summed / c.plan.words(2)
	}
	return linkTime * c.summed
}

// handovers returns the latency between nodes, for a rank that relays and that owns so many pieces. A relay claims a
// slot, puts and marks; an owner puts to every node, and then tells each.
func (c *stepCost) handovers(relayed, owned int) float64 {
	others := float64(c.plan.Cluster.Nodes - 1)
	if others == 0 {
		return 0
	}
	return float64(relayed)*3*roundTripTime + float64(owned)*2*(roundTripTime+others*messageTime)
}

// root returns the step's time when rank 0 sums the gradients of so many ranks.
func (c *stepCost) root(workers int) float64 {
	k, speed := float64(workers), c.speed(workers)
	near, nodes := c.spread(workers)
	sent := c.gradientWords(float64(c.Batch) / k)
	pieces := c.plan.Pieces(int(4*c.Words), false)
	pass := c.Pass(workers) / speed
	if c.plan.DedicatedRoot {
		pass = c.Pass(workers-1) / speed
	}

	// Two ranks each do half of the arithmetic, and pass the gradient one way and the weights the other.
	pair := c.Update/speed/k + 4*cpu.Barrier(2) + cpu.Passing(sent, 1) + cpu.Passing(sent*2*(k-1)/k, near)
	// The rest is rank 0's alone.
	parts := float64(max(near+nodes-3, 0))
	marks := float64(pieces * max(c.nodeRanks-2, 0))
	link := float64(nodes-1)*c.inbound() + float64(c.plan.Cluster.Nodes-1)*linkTime*c.summed
	serial := c.Update/speed*(1-2/k) + cpu.Passing(parts*sent, 1) + marks*cpu.LineTime + link
	// Pieces let it overlap with the workers' gradient and their next forward pass, if they take its samples.
	hidden := pass * 2 / 3 * (1 - 1/float64(pieces))
	return pass + pair + max(serial-hidden, serial/k) + c.handovers(ceilDiv(pieces, c.nodeRanks), pieces)
}

// sharded returns the step's time when so many ranks have samples, and all sum pieces.
func (c *stepCost) sharded(workers int) float64 {
	p, speed := c.plan, c.speed(workers)
	near, nodes := c.spread(workers)
	n, h := float64(c.nodeRanks), float64(p.Cluster.Nodes)
	sent := c.gradientWords(float64(c.Batch) / float64(workers))
	pieces := p.Pieces(int(4*c.Words), true)

	update := c.SharedUpdate(c.nodeRanks) / speed
	claims := float64(pieces) * 2 * cpu.LineTime * max(n-2, 0) / n
	onNode := 4*cpu.Barrier(c.nodeRanks) + claims + cpu.Passing(sent*(2*(n-1)+float64(near))/n, near)
	// A node sends its sum of the others' pieces, and sends each of them the weights of its own.
	link := (c.inbound() + linkTime*c.summed) * (h - 1) / h
	farSums := cpu.Passing(c.summed*float64(nodes-1)/max(n, h), 1)
	handovers := c.handovers(ceilDiv(pieces, c.nodeRanks), ceilDiv(pieces, max(c.nodeRanks, p.Cluster.Nodes)))
	return c.Pass(workers)/speed + update + onNode + link + farSums + handovers
}

// mpi returns the step's time with an allreduce that halves and then doubles, after which every rank updates.
// Each rank's gradient passes through the MPI's buffers, and each rank's share crosses its node's link.
func (c *stepCost) mpi() float64 {
	cluster := c.plan.Cluster
	words := c.Words
	if c.plan.SparseGradient() {
		words += float64(c.plan.Net.Widths[0]) * c.plan.rowWords()
	}
	n, h := float64(c.nodeRanks), float64(cluster.Nodes)
	arithmetic := (c.Pass(cluster.Ranks) + c.SharedUpdate(c.nodeRanks)*n) / c.speed(cluster.Ranks)
	onNode := 2*math.Log2(n)*cpu.Barrier(2) + cpu.Passing(6*words*(n-1)/n, c.nodeRanks)
	return arithmetic + onNode + 2*linkTime*words*(h-1)/h + 2*math.Log2(h)*roundTripTime
}

// asynchronous returns the time from one batch's end to the next one's, on any worker.
func (c *stepCost) asynchronous() float64 {
	p := c.plan
	period := float64(p.Pushing.Period)
	words := c.gradientWords(period * float64(c.Batch))
	transfer, latency := cpu.Passing(2*words, c.nodeRanks), 4*cpu.Barrier(2)
	if p.Cluster.Nodes > 1 {
		transfer += 2 * linkTime * words
		latency += 6 * roundTripTime
	}
	// A server applies a push, and then writes the weights.
	serving := (2*c.Update + transfer) / float64(p.Pushing.Servers)
	working := period*c.Pass(1)/c.speed(1) + transfer + latency
	if period > 1 || p.Pushing.SharesWeights {
		working += period * c.Update
	}
	switch {
	case p.Pushing.SharesWeights:
		serving = 0
	case !p.Pushing.Overlaps:
		working += serving
	}
	return max(serving, working/float64(p.availableWorkers())) / period
}

// StepTime returns the predicted seconds of a step of so many samples. It is 0 on GPUs, which the terms do not cover.
func (p *Plan) StepTime(samples int) float64 {
	if p.Cluster.GPUs {
		return 0
	}
	return p.costOf(samples).planned() / 1e9
}

// planned returns the step's time by the plan's own strategy.
func (c *stepCost) planned() float64 {
	p := c.plan
	switch {
	case p.Strategy == Asynchronous:
		return c.asynchronous()
	case p.Strategy == SingleDevice || p.Cluster.Ranks == 1:
		return c.alone()
	case p.Strategy == TensorParallel:
		return c.ByActivations(p.Cluster.Ranks)
	case p.Strategy == MPIAllreduce:
		return c.mpi()
	}
	_, time := c.quickest(p.Sharded)
	return time
}

// quickest returns how many of the first ranks should have samples in the slot protocol, and the step's time then.
// Unless the plan may leave some out, it is all of them.
func (c *stepCost) quickest(sharded bool) (workers int, time float64) {
	p, timeOn := c.plan, c.root
	if sharded {
		timeOn = c.sharded
	}
	workers, time = p.Cluster.Ranks, timeOn(p.Cluster.Ranks)
	if !p.mayLeaveRanksOut() {
		return workers, time
	}
	toBeat := time / nearTheBest
	for k := range cpu.Counts(p.Cluster.Ranks) {
		fewer := timeOn(k)
		if fewer < toBeat && !p.Balance {
			workers, time = k, fewer
			toBeat = fewer
		}
	}
	if !sharded && c.alone() <= time {
		return 1, c.alone()
	}
	return workers, time
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
