package train

import (
	"math/rand/v2"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// hogwild is --mode hogwild. Workers update rank 0's window with no lock, each with moments of its own.
// On rank 0's node they work in the window itself; elsewhere they get it, and accumulate their changes into it.
type hogwild[T simd.Float] struct {
	Asynchrony
	shared  spmd.Ptr[T]
	near    bool
	writers spmd.Ptr[int64]
	random  *rand.Rand
	sent    spmd.Promise
}

func (r *hogwild[T]) Prepare(w *worker[T]) {
	if w.note.Version = w.latestVersion(); !r.near {
		r.shared.Get(w.own.W)
	}
}

func (r *hogwild[T]) Learn(w *worker[T], rate float64, samples int) bool {
	if r.MaxWriters > 0 {
		w.clock.wait(true)
		w.team.Wait("a turn to write", r.enter)
		w.clock.wait(false)
		defer spmd.FetchAdd(r.writers, -1)
	}
	step, first, end := w.own.nextStep(rate, samples), 0, 0
	for _, panels := range w.layout.Layers {
		for _, p := range panels {
			for at := p.Offset; at < p.End(); at += p.Stride {
				touched := slices.ContainsFunc(w.gradient[at:][:p.Used], func(x T) bool { return x != 0 })
				if !touched || r.SparseRatio < 1 && r.random.Float64() >= r.SparseRatio {
					r.write(w, &step, first, end)
					first = at + p.Stride
				}
				end = at + p.Stride
			}
		}
	}
	r.write(w, &step, first, end)
	w.clock.enter(communicating)
	r.sent.Wait()
	return true
}

func (r *hogwild[T]) enter() bool {
	if spmd.FetchAdd(r.writers, 1) < int64(r.MaxWriters) {
		return true
	}
	spmd.FetchAdd(r.writers, -1)
	return false
}

// write updates a run of rows.
func (r *hogwild[T]) write(w *worker[T], step *simd.Step, lo, hi int) {
	switch {
	case lo >= hi:
	case r.near:
		w.own.update(step, w.own.W, w.gradient, lo, hi)
	default:
		w.own.update(step, w.gradient, w.gradient, lo, hi)
		w.own.mix(w.gradient[lo:hi], 1, w.own.W[lo:hi], -1)
		r.sent.Add(spmd.Accumulate(r.shared.Add(lo), w.gradient[lo:hi], spmd.Sum))
	}
}

func (r *hogwild[T]) Payload(*worker[T]) []T               { return nil }
func (r *hogwild[T]) Receive(*master[T], []T, pushed) bool { return true }
