package strategy

import (
	"fmt"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// gpuSlots is the slot protocol in device memory, for the GPUs of one node. Workers open each other's slots
// through CUDA IPC, and rank 0's window has only the counter that they claim slots from.
type gpuSlots[T simd.Float] struct {
	gpuSum[T]
	tickets *spmd.Window[int64]
	marks   []mark // by rank
	filled  []int  // slots, in rank order
}

// A mark says what a worker has put, and where.
type mark struct{ Slot, Samples int }

func openGPUSlots[T simd.Float](e Env[T]) (Strategy[T], error) {
	s := &gpuSlots[T]{gpuSum: newGPUSum(e), marks: make([]mark, e.Team.Size())}
	rank, err := ranks.FirstError(e.Team, s.connect())
	if err != nil {
		s.gpuSum.Free()
		reason := fmt.Sprintf("gradients go through the host, since rank %d cannot share slots: %v", rank, err)
		return nil, &UnavailableError{reason}
	}
	s.tickets = spmd.NewWindow[int64](e.Team, 1)
	return s, nil
}

// connect opens the other workers' slots. It is collective, and its error is this rank's alone.
func (s *gpuSlots[T]) connect() (err error) {
	var own cuda.Handle
	if !s.Device.Idle() {
		err = s.openExchange(s.worker, s.workers)
	}
	if s.exchange != nil {
		own, err = s.exchange.Share()
	}
	handles := ranks.Gather(s.Team, own)
	allShare := ranks.All(s.Team, err == nil)
	if !allShare || s.exchange == nil {
		return err
	}
	return s.exchange.Connect(handles[len(handles)-s.workers:])
}

func (s *gpuSlots[T]) Round(step *Step) {
	var own mark
	if !s.Device.Idle() {
		hasGradient := s.stageGradient(step)
		own.Slot = int(spmd.FetchAdd(s.tickets.At(0, 0), 1)) % s.workers
		if hasGradient {
			s.Device.CUDA.Put(s.exchange, own.Slot)
		}
		own.Samples = s.contribution(step)
	}
	if !s.exchangeMarks(step, own) {
		return
	}
	if !s.Device.Idle() {
		s.sumSlots()
	}
	s.Team.Barrier()
	s.applySum(step)
}

// exchangeMarks reports whether the ranks have all of a step's samples between them.
func (s *gpuSlots[T]) exchangeMarks(step *Step, own mark) bool {
	s.Clock.Enter(metrics.Waiting)
	collectives.Allgather(s.Team, s.marks, []mark{own})
	s.Clock.Enter(metrics.Communicating)
	samples := 0
	for _, m := range s.marks {
		samples += m.Samples
	}
	return samples == step.Samples
}

func (s *gpuSlots[T]) sumSlots() {
	s.filled = s.filled[:0]
	for _, m := range s.marks {
		if m.Samples > 0 {
			s.filled = append(s.filled, m.Slot)
		}
	}
	s.Device.CUDA.SumSlots(s.exchange, s.filled)
	s.Device.CUDA.Wait()
}

func (s *gpuSlots[T]) Free() {
	s.gpuSum.Free()
	s.tickets.Free()
}
