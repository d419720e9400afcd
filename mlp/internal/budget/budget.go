// Package budget shares a node's memory, or a GPU's, among the ranks that use it, and sizes their micro-batches.
package budget

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime/debug"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/mlp/internal/batch"
	"github.com/convoy/convoy/mlp/internal/device"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/mlp/internal/strategy"
	"github.com/convoy/convoy/spmd"
)

// Memory is that of rank 0's node, or of the first worker's GPU, in bytes.
type Memory struct {
	Limit int `json:"limit"`
	// Predicted is the estimate of its use before the first step, Estimated
	// that estimate as last corrected, and Measured its use after the last step.
	Predicted int `json:"predicted"`
	Estimated int `json:"estimated"`
	Measured  int `json:"measured"`
	// MicroBatch is the samples that run at once, on the rank with the fewest, if any rank splits its share.
	MicroBatch int `json:"micro_batch,omitempty"`
	// Refused counts the allocations that any rank's device was refused, since the run last started.
	Refused int `json:"refused_allocations"`
}

const (
	usualShare       = 0.85 // of the limit
	calibrationSteps = 100
)

// ErrCannotSplit is the error on all ranks if a batch does not fit, and the strategy must have it whole.
var ErrCannotSplit = errors.New("the whole batch does not fit")

// A Manager keeps one rank's device within its budget. Its exported methods are collective, except ShedGarbage.
type Manager[T simd.Float] struct {
	Team      *spmd.Team
	Device    *device.Device[T]
	Traits    strategy.Traits
	Shares    *strategy.Shares
	NodeLimit int
	// Share is the part of a limit that may be used; 0 stands for the usual one.
	Share float64
	// Coming is memory of the node that a stream has yet to take.
	Coming  int
	Sharers int // the members of an ensemble that use the node at once; 0 for a run that has it alone
	Log     *zap.SugaredLogger

	memory  Memory
	fixed   int // the estimate without the ranks' batches
	reserve int // for resuming and scoring, which come and go
	room    int // for the batches of all the ranks that use the memory
	budget  int // for this rank's batches
	wanted  int // the capacity that the rank wanted when it was last fitted

	calibratedAt int // a step
	backoff      int // steps from a size that memory ran out at until it is tried again
	retryAt      int // a step
}

// Size writes a number of bytes as a person reads it.
func Size(bytes int) string { return humanize.IBytes(uint64(bytes)) }

// bytes returns the memory of the rank's device at a capacity.
func (m *Manager[T]) bytes(capacity int) int { return m.Device.Bytes(capacity, m.Shares.Capacity()) }

// modelBytes returns what the node's ranks keep apart from their batches, and what they need beside that at times.
func (m *Manager[T]) modelBytes() (kept, reserve int) {
	p, layout := m.Device.Plan, m.Device.Layout
	nodeRanks := m.Team.Node().Size()
	array := simd.Allocated[T](layout.Size)
	whole := simd.Allocated[T](kernels.NewLayout[T](p.Net).Size)

	kept = m.Traits.Bytes(p, strategy.Sizes{Layout: layout, Array: array, NodeRanks: nodeRanks})
	checkpoint := whole + p.Moments()*array
	if p.LoRARank > 0 { // each rank has the base weights, and those with the adapters merged
		kept += 2 * whole * nodeRanks
	}
	if p.Patience > 0 { // each rank has the best weights
		kept += array * nodeRanks
		checkpoint += array
	}
	if p.Averages { // each rank has the whole average to score, and the ranks that update it have it once between them
		kept += array * (nodeRanks + 1)
		checkpoint += array
	}
	if p.Defers { // a checkpoint has the table twice
		kept += simd.Allocated[int32](layout.Table().Rows)
		checkpoint += simd.Allocated[T](layout.Table().End())
	}
	scorer := cpu.Bytes[T](p.Net, model.PredictorOptions[T](p.Net)) + quality.MostBytes
	scoring := nodeRanks * m.Device.Options.Threads * scorer
	return kept, checkpoint + scoring
}

// Allot sets the rank's budget, before anything is allocated. It refuses a run that would be killed for its size,
// and then calls the network by the given name.
func (m *Manager[T]) Allot(network string) error {
	if m.Sharers == 0 { // an ensemble does it once for all
		debug.FreeOSMemory() // what loading has left
	}
	own, host := m.measure()
	kept, reserve := m.modelBytes()
	kept += m.Coming
	needed := host.used - host.code + kept + reserve
	if m.Traits.WholeBatch && !ranks.All(m.Team, needed+own.wanted <= host.limit) {
		return ErrCannotSplit
	}
	leastBatches := own.ranks * m.bytes(1)
	gpu := m.Device.GPU
	if gpu == nil {
		m.fixed = host.used + kept
		m.reserve = reserve
		needed += min(leastBatches, own.wanted)
	} else {
		m.fixed = own.used
	}
	if needed > host.limit {
		return fmt.Errorf("the %s network needs %s on this node, with its data and even a batch of one, "+
			"but there is %s; lower --hidden, or run fewer ranks on a node", network, Size(needed), Size(host.limit))
	}
	if free := own.limit - own.used; gpu != nil && leastBatches > free {
		return fmt.Errorf("%v: %w: the %s network needs %s with even a batch of one, and %s is free; "+
			"lower --hidden, or put fewer ranks on the GPU",
			gpu, memory.ErrExhausted, network, Size(leastBatches), Size(free))
	}
	m.shareOut(own)
	return nil
}

// shareOut gives each rank a budget in proportion to what it wants.
func (m *Manager[T]) shareOut(u usage) {
	left := float64(u.limit - m.fixed - m.reserve)
	share := cmp.Or(m.Share, usualShare)
	room := left - (1-share)*float64(u.limit)
	if share >= usualShare { // a model that takes the margin itself still gets room to run in
		room = max(room, left/4)
	}
	if m.Device.GPU == nil {
		room /= float64(max(m.Sharers, 1))
	}
	m.memory.Limit = u.limit
	m.room = int(room)
	m.budget = int(room * float64(m.bytes(m.Shares.Capacity())) / float64(u.wanted))
	if m.Device.GPU == nil { // a few samples take next to nothing, and one at a time would crawl
		m.budget = max(m.budget, min(m.bytes(32), m.bytes(1)+1<<20))
	}
}

// Open opens the device before a step, and makes the first estimate.
func (m *Manager[T]) Open(step int) error {
	if err := m.fit(step); err != nil {
		return err
	}
	m.estimate()
	m.memory.Predicted = m.memory.Estimated
	m.calibratedAt = step
	return nil
}

// fit gives the device the capacity that the budget allows, unless it is near that already.
func (m *Manager[T]) fit(step int) error {
	m.wanted = m.Shares.Capacity()
	best := m.wanted
	if !m.Traits.WholeBatch { // or else Allot has found room for it all
		best = batch.Fit(m.wanted, m.budget, m.bytes)
	}
	if !m.shouldResize(best, step) {
		return nil
	}
	d := m.Device
	wasSplit := d.Capacity > 0 && d.Capacity < m.wanted && !d.Plan.Schedule.Varies
	if err := d.Resize(best); err != nil {
		return err
	}
	if d.Capacity < best {
		m.backoff = max(2*m.backoff, calibrationSteps)
		m.retryAt = step + m.backoff
	}
	if m.Shares.Balanced == nil && (d.Capacity < m.wanted || wasSplit) {
		m.Log.Infof("rank %d runs its %d samples %d at a time, in %s",
			m.Team.Rank(), m.wanted, d.Capacity, Size(m.bytes(d.Capacity)))
	}
	return nil
}

// shouldResize reports whether the best capacity is far enough from the device's to be worth opening it anew.
func (m *Manager[T]) shouldResize(best, step int) bool {
	now := m.Device.Capacity
	if best < now {
		return 2*best <= now || m.bytes(now) > m.budget+m.budget/16
	}
	if best == now || step < m.retryAt {
		return false
	}
	splits := m.Shares.Own() > now || m.Shares.Balanced == nil
	endsSplitting := splits && best == m.wanted
	return endsSplitting || 4*best >= 5*now
}

func (m *Manager[T]) estimate() {
	own, _ := m.measure()
	m.memory.Estimated = m.fixed + own.batches
}

// Review corrects the estimate when that is due, and follows any change of the batch or of the rank's share.
func (m *Manager[T]) Review(step int, batchChanged bool) error {
	due := step >= m.calibratedAt+calibrationSteps
	if due || batchChanged {
		m.ShedGarbage()
		own, _ := m.measure()
		if due {
			m.fixed = own.used - own.batches
			m.calibratedAt = step
		}
		m.shareOut(own)
		if err := m.fit(step); err != nil {
			return err
		}
		m.estimate()
	}
	if m.Shares.Capacity() != m.wanted {
		return m.fit(step)
	}
	return nil
}

// ShedGarbage collects at once where memory is short, since Go would first let the heap double.
// A stream limits the heap itself.
func (m *Manager[T]) ShedGarbage() {
	if m.Coming == 0 && 2*(m.memory.Estimated+m.reserve) > m.memory.Limit {
		debug.FreeOSMemory()
	}
}

// Report measures the use for a last time.
func (m *Manager[T]) Report() Memory {
	now, _ := m.measure()
	report := m.memory
	report.Measured = now.used
	speaker := 0
	if m.Device.Plan.Cluster.GPUs {
		speaker = plan.FirstGPURank(m.Team.Size())
	}
	report = collectives.BroadcastValue(m.Team, report, speaker)
	report.Refused = collectives.AllreduceValue(m.Team, m.Device.Refused, spmd.Sum)

	microBatch := math.MaxInt
	if m.Shares.Own() > m.Device.Capacity {
		microBatch = m.Device.Capacity
	}
	microBatch = collectives.AllreduceValue(m.Team, microBatch, spmd.Min)
	if microBatch < math.MaxInt {
		report.MicroBatch = microBatch
	}
	return report
}
