package train

import (
	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// A replica is most of an aggregator for ranks that each apply every step to weights of their own.
type replica[T simd.Float] struct {
	*trainer[T]
	own []T
}

func newReplica[T simd.Float](t *trainer[T]) replica[T] {
	return replica[T]{t, simd.Alloc[T](t.layout.Size)}
}

func (r *replica[T]) Parameters() simd.State[T] { return r.withMoments(r.own) }
func (r *replica[T]) Begin()                    {}
func (r *replica[T]) Await(int)                 {}
func (r *replica[T]) Free()                     {}

// weightsOnGPUs reports whether the true weights are there, and not on a host.
func (j *job) weightsOnGPUs() bool { return j.onGPUs && !j.asynchronous() }

// idle reports whether the rank only aggregates for GPUs, and so has no weights that keep up.
func (j *job) idle() bool { return j.onGPUs && j.gpu == nil }

func (r *replica[T]) apply(parts [][]T) {
	if !r.idle() {
		r.clock.enter(computing)
		r.device.Update(&r.update, 0, r.layout.Size, parts)
	}
	r.team.KeepAlive()
}

func (r *replica[T]) Collect() {
	if r.device.Fetch(); r.onGPUs && r.team.Size() > 1 {
		for _, array := range [][]T{r.parameters.W, r.parameters.M, r.parameters.V}[:1+r.Optimizer.Rule()] {
			passToRoot(r.team, 1, array)
		}
	}
}

// solo reports whether one device takes all the samples, and can also do any clipping.
func (j *job) solo() bool {
	if j.onGPUs {
		return j.weightsOnGPUs() && j.team.Size() <= 2
	}
	return j.rootTakesAll && j.Optimizer.Clip == 0
}

// A solo has nothing to aggregate, so the gradient stays on its device. It never waits for the device.
type solo[T simd.Float] struct {
	replica[T]
	ownGradient [1][]T
}

func (s *solo[T]) Round(samples int) {
	if samples > 0 {
		s.apply(s.ownGradient[:])
	}
}

func (s *solo[T]) Collect() {
	if s.replica.Collect(); !s.onGPUs {
		collectives.Broadcast(s.team, s.own, 0)
	}
}

// A summer gives every rank the sum of the gradients: through slots, or as the baseline by MPI_Allreduce.
// The sum ends with one more line, whose first element is not 0 if the step lacked samples.
type summer[T simd.Float] struct {
	replica[T]
	total    *total[T]
	slots    *collectives.Slots[T]
	gradient []T // for MPI
	copied   []T // where the sum goes as its norm is taken
}

func newSummer[T simd.Float](t *trainer[T]) *summer[T] {
	s, n := &summer[T]{replica: newReplica(t)}, t.layout.Size+simd.Line[T]()
	if t.Aggregate == "mpi" {
		s.gradient, s.total = simd.Alloc[T](n), newTotal(simd.Alloc[T](n))
		s.copied = s.total.sum
		return s
	}
	s.slots = t.newSlots(append(t.cut(), n))
	if s.total = newTotal(s.slots.Result()); t.Optimizer.Clip > 0 {
		s.copied = simd.Alloc[T](n)
	}
	return s
}

func (s *summer[T]) Round(samples int) {
	n := s.layout.Size
	s.clock.enter(computing) // a GPU may still be at it
	samples = s.checked(samples)
	if s.clock.enter(communicating); s.slots != nil {
		s.slots.Round(samples, s)
		s.slots.Await(n + 1)
	} else {
		if samples > 0 {
			s.Produce(s.gradient[:n], 0, n)
		} else {
			clear(s.gradient)
		}
		s.gradient[n] = T(min(s.failedAt, 1))
		spmd.PlainAllreduce(s.team, s.total.sum, s.gradient)
	}
	if sum := s.total.part(0, n); s.total.sum[n] == 0 && (s.Optimizer.Clip == 0 || s.clip(s.total.unit.Reduce(s.copied[:n], sum, 0))) {
		s.apply(sum)
	}
}

// Produce implements [collectives.Contributor].
func (s *summer[T]) Produce(dst []T, lo, hi int) {
	if lo < s.layout.Size {
		s.trainer.Produce(dst, lo, hi)
	}
}

// Consume implements [collectives.Contributor].
func (s *summer[T]) Consume(piece, lo, hi int, parts [][]T, samples int) {
	if lo == s.layout.Size && samples != s.samples {
		s.total.sum[lo] = 1
	} else if lo < s.layout.Size && samples == s.samples {
		s.total.add(s.trainer, lo, hi, parts)
	}
	s.slots.Publish(piece)
}

func (s *summer[T]) Free() {
	if s.slots != nil {
		s.slots.Free()
	}
}
