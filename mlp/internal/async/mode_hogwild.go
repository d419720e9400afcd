package async

import (
	"math/rand/v2"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/spmd"
)

// hogwild is --mode hogwild. Workers update the servers' windows with no lock, each with moments of its own. On a lone
// server's node they work in its window itself; others get what a batch reads, and accumulate their changes.
type hogwild[T simd.Float] struct {
	Settings
	layout  *kernels.Layout
	shared  *sharedWeights[T]
	inPlace bool
	writers spmd.Ptr[int64]
	random  *rand.Rand
}

var hogwildTraits = traits{name: "hogwild", lanes: 4, period: everyBatch, sharesWeights: true}

func newHogwild[T simd.Float](e *Exchange[T]) rule[T] {
	return &hogwild[T]{
		Settings: e.Settings,
		layout:   e.Device.Layout,
		shared:   e.shared,
		inPlace:  e.inPlace,
		writers:  e.words.At(0, writersWord),
		random:   rand.New(rand.NewPCG(e.Seed+uint64(e.State.Step), uint64(e.Team.Rank()))),
	}
}

func (r *hogwild[T]) Prepare(w *worker[T]) {
	w.pending.Version = w.latestVersion()
	if r.inPlace {
		return
	}
	table := r.layout.Table()
	rows := w.rowsOf(w.step)
	for first, n := range runsOf(rows) {
		at := int(rows[first]) * table.Stride
		r.shared.get(at, w.own.W[at:][:n*table.Stride])
	}
	r.shared.get(table.End(), w.own.W[table.End():])
	r.shared.wait()
}

func (r *hogwild[T]) Learn(w *worker[T], rate float64, samples int) bool {
	if r.MaxWriters > 0 {
		w.Clock.Wait(true)
		w.Team.Wait("a turn to write", r.enter)
		w.Clock.Wait(false)
		defer spmd.FetchAdd(r.writers, -1)
	}
	step := w.own.nextStep(rate, samples)
	table := r.layout.Table()
	for at, gradient := range w.gradient.runs() {
		if at < table.End() {
			r.writeRows(w, &step, &table, at, gradient)
		}
	}
	for _, panels := range r.layout.Layers {
		for i := range panels {
			if p := &panels[i]; p.Offset >= table.End() {
				r.writeRows(w, &step, p, p.Offset, w.gradient.dense[p.Offset-table.End():p.End()-table.End()])
			}
		}
	}
	w.Clock.Enter(metrics.Communicating)
	r.shared.wait()
	return true
}

// writeRows updates some neighbouring rows of a panel, from an offset on, but for those that it skips.
func (r *hogwild[T]) writeRows(w *worker[T], step *simd.Step, p *kernels.Panel, offset int, gradient []T) {
	first := 0 // of the run of rows that are yet to be written
	for at := 0; at < len(gradient); at += p.Stride {
		if r.skips(gradient[at:][:p.Used]) {
			r.write(w, step, offset+first, gradient[first:at])
			first = at + p.Stride
		}
	}
	r.write(w, step, offset+first, gradient[first:])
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

// write updates a run of rows. It may overwrite their gradient.
func (r *hogwild[T]) write(w *worker[T], step *simd.Step, offset int, gradient []T) {
	weights := w.own.W[offset:][:len(gradient)]
	switch {
	case len(gradient) == 0:
	case r.inPlace:
		w.own.update(step, offset, weights, gradient)
	default:
		w.own.update(step, offset, gradient, gradient)
		w.own.mix(gradient, 1, weights, -1)
		r.shared.add(offset, gradient)
	}
}

func (r *hogwild[T]) Payload(*worker[T]) *part[T]                { return nil }
func (r *hogwild[T]) Receive(*learner[T], *part[T], pushed) bool { return true }
