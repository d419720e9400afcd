package async

import (
	"math/rand/v2"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/spmd"
)

// hogwild is --mode hogwild. Workers update rank 0's window with no lock, each with moments of its own.
// On rank 0's node they work in the window itself; elsewhere they get it, and accumulate their changes into it.
type hogwild[T simd.Float] struct {
	Settings
	layout  *kernels.Layout
	shared  spmd.Ptr[T]
	inPlace bool
	writers spmd.Ptr[int64]
	random  *rand.Rand
	sent    spmd.Promise
}

var hogwildTraits = traits{name: "hogwild", lanes: 4, sharesWeights: true}

func newHogwild[T simd.Float](e *Exchange[T]) rule[T] {
	return &hogwild[T]{
		Settings: e.Settings,
		layout:   e.Device.Layout,
		shared:   e.shared.At(0, 0),
		inPlace:  e.inPlace,
		writers:  e.words.At(0, writersWord),
		random:   rand.New(rand.NewPCG(e.Seed+uint64(e.State.Step), uint64(e.Team.Rank()))),
	}
}

func (r *hogwild[T]) Prepare(w *worker[T]) {
	w.pending.Version = w.latestVersion()
	if !r.inPlace {
		r.shared.Get(w.own.W)
	}
}

func (r *hogwild[T]) Learn(w *worker[T], rate float64, samples int) bool {
	if r.MaxWriters > 0 {
		w.Clock.Wait(true)
		w.Team.Wait("a turn to write", r.enter)
		w.Clock.Wait(false)
		defer spmd.FetchAdd(r.writers, -1)
	}
	step := w.own.nextStep(rate, samples)
	first, end := 0, 0 // of the run of rows that are yet to be written
	for _, panels := range r.layout.Layers {
		for _, p := range panels {
			for at := p.Offset; at < p.End(); at += p.Stride {
				if r.skips(w.gradient[at:][:p.Used]) {
					r.write(w, &step, first, end)
					first = at + p.Stride
				}
				end = at + p.Stride
			}
		}
	}
	r.write(w, &step, first, end)
	w.Clock.Enter(metrics.Communicating)
	r.sent.Wait()
	return true
}

// skips reports whether a row is left alone, since it has no gradient or is not drawn.
func (r *hogwild[T]) skips(gradient []T) bool {
	if !slices.ContainsFunc(gradient, func(x T) bool { return x != 0 }) {
		return true
	}
	return r.SparseRatio < 1 && r.random.Float64() >= r.SparseRatio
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
	case r.inPlace:
		w.own.update(step, w.own.W, w.gradient, lo, hi)
	default:
		w.own.update(step, w.gradient, w.gradient, lo, hi)
		w.own.mix(w.gradient[lo:hi], 1, w.own.W[lo:hi], -1)
		r.sent.Add(spmd.Accumulate(r.shared.Add(lo), w.gradient[lo:hi], spmd.Sum))
	}
}

func (r *hogwild[T]) Payload(*worker[T]) []T                { return nil }
func (r *hogwild[T]) Receive(*learner[T], []T, pushed) bool { return true }
