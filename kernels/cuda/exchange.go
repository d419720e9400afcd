package cuda

import (
	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// An Exchange is a worker's memory for summing gradients over GPUs. It outlasts the worker's devices.
//
// On one node, the gradient is cut into a piece for each worker. A worker has a slot for each worker's part of its
// piece, and all open each other's memory through CUDA IPC. In a round:
//
//  1. Each worker claims a slot's number, and [Device.Put] writes its pieces into that slot of their owners.
//  2. When all puts are done, [Device.SumSlots] adds up the worker's own piece, and writes the sum to all workers.
//  3. When all sums are done, [Device.UpdateBySum] applies them.
//
// The hosts wait between these stages. No kernel waits for another process, which may share its GPU, or have died.
// With NCCL, [Device.Allreduce] takes the place of the first two.
type Exchange struct {
	context
	peers        peers
	sum          address
	elements     int // of the sum
	opened       []address
	communicator handle
}

// MostPeers is the most workers that share slots.
const MostPeers = 16

// A Handle lets another process open a worker's memory.
type Handle struct{ Words [8]uint64 }

// NewExchange allocates the sum and, for one of several peers on a node, the slots. NCCL needs none: pass 0 peers.
func NewExchange[T simd.Float](gpu *GPU, net kernels.Net, o Options, own, count int) (_ *Exchange, err error) {
	p := newPlan[T](gpu.hardware, net, &o, simd.SGD)
	e := &Exchange{gpu: gpu, wait: o.Wait, account: new(memory.Account), elements: int(p.Size) + p.marks()}
	e.peers = peers{Marks: int64(p.marks()), Count: int32(count), Own: int32(own)}
	e.peers.Piece = int64(roundUp(ceil(int(p.Size), max(count, 1)), warpThreads))
	defer func() {
		if err != nil {
			e.abandon()
		}
	}()
	defer Catch(&err)
	e.open()
	e.sum = e.allocate("the sums of gradients", (e.elements+count*int(e.peers.Marks+e.peers.Piece))*p.size)
	e.peers.Memory = e.allocate("the sums of gradients", MostPeers*sizeOf[address]())
	e.sendNow(e.peers.Memory, simd.As[byte]([]address{e.sum}))
	return e, nil
}

// Share returns the handle of the worker's memory.
func (e *Exchange) Share() (h Handle, err error) {
	defer Catch(&err)
	check("sharing memory with other GPUs", driver.Share(&h, e.sum))
	return h, nil
}

// Connect opens the memory of all workers, whose handles are in their order.
// It fails if their GPUs cannot reach each other.
func (e *Exchange) Connect(handles []Handle) (err error) {
	defer Catch(&err)
	all := make([]address, len(handles))
	for worker, h := range handles {
		all[worker] = e.sum
		if worker != int(e.peers.Own) {
			check("opening another GPU's memory", driver.OpenShared(&all[worker], h, enablePeerAccess))
			e.opened = append(e.opened, all[worker])
		}
	}
	e.sendNow(e.peers.Memory, simd.As[byte](all))
	return nil
}

// Disconnect lets go of the other workers' memory. All must do so before any closes its own.
func (e *Exchange) Disconnect() {
	for _, memory := range e.opened {
		check("closing another GPU's memory", driver.CloseShared(memory))
	}
	e.opened = nil
}

// Close releases the exchange.
func (e *Exchange) Close() { e.close() }

// Put queues the copy of the device's gradient into a slot of each worker.
func (d *Device[T]) Put(e *Exchange, slot int) {
	d.flush()
	d.Peers = e.peers
	d.Peers.Slot = int32(slot)
	d.launch("put", d.blocksFor(int(e.peers.Piece)/4), int(e.peers.Count))
}

// SumSlots queues the sum of the worker's piece, over these slots in this order.
func (d *Device[T]) SumSlots(e *Exchange, slots []int) {
	d.Peers = e.peers
	d.Peers.Filled = int32(len(slots))
	for turn, slot := range slots {
		d.Peers.Order |= uint64(slot) << (4 * turn)
	}
	d.launchOver("sumSlots", int(e.peers.Piece)/4)
}

// UpdateBySum applies the step to the exchange's sum. Take the [Device.Loss] first.
// With Clip, it reports whether the sum's norm is finite; if not, nothing changes.
func (d *Device[T]) UpdateBySum(e *Exchange, s *simd.Step) (finite bool) {
	own := d.argument.Gradient
	d.argument.Gradient = e.sum
	d.sendStep(s)
	d.apply(false, true)
	d.argument.Gradient = own
	return d.Clip == 0 || d.takeTally().Failed == 0
}
