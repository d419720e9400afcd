package train

import (
	"cmp"
	"fmt"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/spmd"
)

const ncclName = "nccl"

// A gpuSum sums the workers' gradients on their GPUs: through slots in device memory, or with NCCL.
// The hosts pass only slots' numbers and counts of samples. [cuda.Exchange] has the stages of a round.
type gpuSum[T simd.Float] struct {
	replica[T]
	memory  *cuda.Exchange      // nil on rank 0, unless that is alone
	tickets *spmd.Window[int64] // rank 0's counter of claimed slots; nil with NCCL
	marks   []mark              // by rank
	filled  []int
	parts   []T // the sum of a batch that ran in parts
}

// A mark says what a worker has put, and where.
type mark struct{ Slot, Samples int }

// newGPUSum returns nil if the gradients are to go through the hosts.
func newGPUSum[T simd.Float](t *trainer[T]) (*gpuSum[T], error) {
	workers := t.team.Size() - firstGPURank(t.team)
	sharesSlots := t.Aggregate != "mpi" && len(t.team.Nodes()) == 1 && workers <= cuda.MostPeers
	if !t.weightsOnGPUs() || t.solo() || (t.Aggregate != ncclName && !sharesSlots) {
		return nil, nil
	}
	s := &gpuSum[T]{trainer: t, marks: make([]mark, t.team.Size())}
	if t.Aggregate == ncclName {
		if err := s.joinNCCL(workers); err != nil {
			return nil, fmt.Errorf("--aggregate nccl: %w", err)
		}
	} else if !s.shareSlots(workers) {
		return nil, nil
	}
	s.replica = newReplica(t)
	t.sumsOnGPUs = true
	return s, nil
}

func (s *gpuSum[T]) worker() int { return s.team.Rank() - firstGPURank(s.team) }

// shareSlots reports whether all workers can reach each other's slots.
func (s *gpuSum[T]) shareSlots(workers int) bool {
	var own cuda.Handle
	var err error
	if !s.idle() {
		s.memory, err = cuda.NewExchange[T](s.gpu, s.net, s.gpuOptions(1), s.worker(), workers)
	}
	if s.memory != nil {
		own, err = s.memory.Share()
	}
	handles := make([]cuda.Handle, s.team.Size())
	collectives.Allgather(s.team, handles, []cuda.Handle{own})
	shared := s.onAllRanks(err == nil)
	if shared && s.memory != nil {
		err = s.memory.Connect(handles[firstGPURank(s.team):])
	}
	cause := ""
	if err != nil {
		cause = err.Error()
	}
	if rank, cause := firstNote(s.team, cause); cause != "" {
		s.log.Infof("gradients go through the host, since rank %d cannot share slots: %s", rank, cause)
		s.Free()
		return false
	}
	s.tickets = spmd.NewWindow[int64](s.team, 1)
	return true
}

func (s *gpuSum[T]) joinNCCL(workers int) (err error) {
	if err := s.checkOwnGPUs(); err != nil {
		return err
	}
	group := make([]cuda.NCCLGroup, 1)
	if !s.idle() {
		if err := s.team.Busy(cuda.LoadNCCL); err != nil {
			return err
		}
	}
	if s.worker() == 0 {
		if group[0], err = cuda.NewNCCLGroup(); err != nil {
			return err
		}
	}
	collectives.Broadcast(s.team, group, firstGPURank(s.team))
	if s.idle() {
		return nil
	}
	if s.memory, err = cuda.NewExchange[T](s.gpu, s.net, s.gpuOptions(1), 0, 0); err != nil {
		return err
	}
	return s.memory.JoinNCCL(group[0], s.worker(), workers)
}

// checkOwnGPUs refuses workers that share a GPU, as NCCL would, but by their ranks.
func (s *gpuSum[T]) checkOwnGPUs() error {
	gpus := make([][16]byte, s.team.Size())
	collectives.Allgather(s.team, gpus, [][16]byte{cmp.Or(s.gpu, new(cuda.GPU)).UUID})
	users := map[[16]byte]int{}
	for rank := firstGPURank(s.team); rank < len(gpus); rank++ {
		if other, taken := users[gpus[rank]]; taken {
			return fmt.Errorf("ranks %d and %d share a GPU, and NCCL needs one for each; "+
				"run fewer ranks, or leave the flag out", other, rank)
		}
		users[gpus[rank]] = rank
	}
	return nil
}

func (s *gpuSum[T]) Round(samples int) {
	own := s.contribute(samples)
	s.clock.enter(waiting)
	collectives.Allgather(s.team, s.marks, []mark{own})
	s.filled = s.filled[:0]
	total := 0
	for _, m := range s.marks {
		if m.Samples > 0 {
			s.filled = append(s.filled, m.Slot)
			total += m.Samples
		}
	}
	if total != s.samples {
		return
	}
	s.clock.enter(communicating)
	s.sum(own.Samples > 0)
	s.clock.enter(computing)
	if !s.idle() && !s.gpuDevice.UpdateBySum(s.memory, &s.update) {
		s.failedAt = s.state.Step
	}
}

// contribute returns when the worker's gradient is complete, and in the slots if there are any.
func (s *gpuSum[T]) contribute(samples int) (own mark) {
	if s.idle() {
		return own
	}
	s.clock.enter(computing)
	hasGradient := samples > 0 && s.failedAt == 0
	if hasGradient && s.device.InParts() {
		if s.parts == nil {
			s.parts = simd.Alloc[T](s.layout.Size)
		}
		s.device.Gradient(s.parts, 0, len(s.parts))
		s.gpuDevice.SetGradient(s.parts)
	}
	if s.tickets != nil {
		workers := s.team.Size() - firstGPURank(s.team)
		own.Slot = int(spmd.FetchAdd(s.tickets.At(0, 0), 1)) % workers
		if hasGradient {
			s.gpuDevice.Put(s.memory, own.Slot)
		}
	}
	if !hasGradient {
		s.gpuDevice.Wait() // for the last update, which reads the sum
	}
	own.Samples = s.checked(samples)
	return own
}

func (s *gpuSum[T]) sum(hasSamples bool) {
	if s.tickets == nil {
		if !s.idle() {
			s.gpuDevice.Allreduce(s.memory, hasSamples)
		}
		return
	}
	if !s.idle() {
		s.gpuDevice.SumSlots(s.memory, s.filled)
		s.gpuDevice.Wait()
	}
	s.team.Barrier()
}

func (s *gpuSum[T]) Free() {
	if s.memory != nil {
		s.memory.Disconnect()
	}
	s.team.Barrier()
	if s.memory != nil {
		s.memory.Close()
	}
	if s.tickets != nil {
		s.tickets.Free()
	}
}
