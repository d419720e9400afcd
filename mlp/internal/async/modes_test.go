package async

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/optim"
	"github.com/convoy/convoy/spmd"
)

// layout has 100 rows of one weight each.
var layout = kernels.NewLayout[float64](kernels.Net{Widths: []int{99, 1}})

func all(x float64) []float64 { return slices.Repeat([]float64{x}, layout.Size) }

func dense(values []float64) *part[float64] { return &part[float64]{dense: values} }

func ones(momentum, decay float64) *learner[float64] {
	optimizer := &optim.Config{Name: "sgd", Momentum: momentum, WeightDecay: decay}
	spans := kernels.Spans{{Hi: layout.Size, Decay: 1}}
	return newLearner(simd.State[float64]{W: all(1), M: all(0)}, optimizer, spans)
}

func expectNear(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 1e-12 {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func with(change func(*Settings)) Settings {
	a := Defaults().forWorkers(3)
	change(&a)
	return a
}

// A push is a payload of one value, and the weight that rank 0 must then have.
type push struct {
	value     float64
	staleness int
	want      float64
}

func TestRulesOnRankZero(t *testing.T) {
	usual := with(func(*Settings) {})
	delaying := func(scaling string, factor float64) rule[float64] {
		return delayed[float64]{with(func(a *Settings) { a.DelayScaling, a.DelayFactor = scaling, factor })}
	}
	// The rate is 0.1, and a gradient is of two samples.
	for name, c := range map[string]struct {
		rule    rule[float64]
		learner *learner[float64]
		pushes  []push
	}{
		"async": {
			&parameterServer[float64]{Settings: usual}, ones(0, 0),
			[]push{{2, 0, 0.9}, {6, 5, 0.7}, {8, 11, 0.7}, {8, 10, 0.5}},
		},
		"async, exponential": {
			&parameterServer[float64]{Settings: with(func(a *Settings) { a.StaleScaling = "exponential" })},
			ones(0, 0), []push{{2, 2, 0.919}},
		},
		// The momentum is 1 + 0.1·1, and then 0.5·1.1 + 1 + 0.1·0.89.
		"async, momentum and decay": {
			&parameterServer[float64]{Settings: usual}, ones(0.5, 0.1),
			[]push{{2, 0, 0.89}, {2, 10, 0.89 - 0.05*1.639}},
		},
		"delayed": {
			delayed[float64]{usual}, ones(0, 0), []push{{2, 0, 0.9}, {2, 8, 0.82}, {2, 21, 0.82}, {2, 20, 0.77}},
		},
		"delayed, none": {delaying("none", 0.5), ones(0, 0), []push{{2, 20, 0.9}}},
		"delayed, exponential": {
			delaying("exponential", 0.5), ones(0, 0), []push{{2, 10, 1 - 0.1*math.Exp(-0.25)}},
		},
		"delayed, adaptive":     {delaying("adaptive", 0.5), ones(0, 0), []push{{2, 10, 0.92}}},
		"delayed, at the floor": {delaying("linear", 3), ones(0, 0), []push{{2, 10, 0.99}}},
		"elastic": {
			&elastic[float64]{Settings: with(func(a *Settings) { a.Beta = 0.9 })},
			ones(0, 0), []push{{3, 0, 1.2}, {-7, 11, 1.2}, {0, 2, 1.08}},
		},
	} {
		for _, p := range c.pushes {
			before := c.learner.W[0]
			push := pushed{staleness: p.staleness, batches: 1, samples: 2, rate: 0.1}
			applied := c.rule.Receive(c.learner, dense(all(p.value)), push)
			expectNear(t, name, c.learner.W[0], p.want)
			if applied != (before != c.learner.W[0]) {
				t.Errorf("%s: %+v counts as applied: %v", name, p, applied)
			}
		}
	}
}

func TestLookingAheadLeavesTheLearnerAlone(t *testing.T) {
	m, ahead := ones(0.8, 0), all(0)
	m.learn(dense(all(1)), 0.1, 1)
	for steps, want := range map[float64]float64{0: 0.9, 2: 0.7, 50: 0.5} {
		m.lookAhead(dense(ahead), steps)
		expectNear(t, "the weight ahead", ahead[0], want)
		expectNear(t, "the weight and its momentum", m.W[0]+m.M[0], 1.9)
	}
}

func TestLookingAheadLeavesAFrozenLayerAlone(t *testing.T) {
	l, ahead := ones(0.8, 0), all(0)
	l.learn(dense(all(1)), 0.1, 1)
	half := layout.Size / 2
	l.spans = kernels.Spans{{Lo: half, Hi: layout.Size, Decay: 1}}
	l.lookAhead(dense(ahead), 2)
	expectNear(t, "a frozen weight", ahead[0], 0.9)
	expectNear(t, "a weight that learns", ahead[half], 0.7)
}

func TestAdamLooksAheadAlikeInItsUpdate(t *testing.T) {
	const lead = 3
	var learners [2]*learner[float64]
	var answers [2][]float64
	for i := range learners {
		state := simd.State[float64]{W: all(1), M: all(0.1), V: all(0.2)}
		thirds := layout.Size / 24 * 8
		spans := kernels.Spans{{Lo: thirds, Hi: 2 * thirds, Decay: 1}}
		learners[i] = newLearner(state, new(optim.Defaults("adamw")), spans)
		answers[i] = all(0.7)
	}
	learners[0].learn(dense(answers[0]), 0.1, 2)
	learners[0].lookAhead(dense(answers[0]), lead)
	learners[1].lead = lead
	learners[1].learn(dense(answers[1]), 0.1, 2)
	for i := range layout.Size {
		expectNear(t, "a weight", learners[1].W[i], learners[0].W[i])
		expectNear(t, "a weight ahead", answers[1][i], answers[0][i])
	}
}

// onWorker calls test with a worker whose weights are ones.
func onWorker(test func(w *worker[float64])) {
	spmd.RunGoroutines(1, func(world *spmd.Team) error {
		e := &Exchange[float64]{Team: world, Clock: &metrics.Clock{}, words: spmd.NewWindow[int64](world, wordCount)}
		own := ones(0, 0)
		test(&worker[float64]{Exchange: e, own: own, pending: &header{}, received: dense(own.W)})
		return nil
	})
}

func learn(r rule[float64], w *worker[float64], gradient []float64) (pushes bool) {
	r.Prepare(w)
	w.gradient, w.pending.Batches = *dense(gradient), w.pending.Batches+1
	return r.Learn(w, 0.1, 1)
}

func TestLocalStepsLoseNothing(t *testing.T) {
	onWorker(func(w *worker[float64]) {
		w.Settings = with(func(a *Settings) { a.PushEvery = 3 })
		r, server := newParameterServer(w.Exchange), ones(0, 0)
		got := []bool{learn(r, w, all(1)), learn(r, w, all(2)), learn(r, w, all(4))}
		if !slices.Equal(got, []bool{false, false, true}) {
			t.Errorf("it pushes after steps %v", got)
		}
		r.Receive(server, r.Payload(w), pushed{batches: 3, samples: 3, rate: 0.1})
		expectNear(t, "the worker's weight", w.own.W[0], 0.3)
		expectNear(t, "rank 0's weight", server.W[0], 0.3)
		w.pending.Batches, w.words.Local()[versionWord] = 0, 6
		if !learn(r, w, all(1)) {
			t.Error("a worker that is far behind does not push")
		}
	})
}

func TestElasticStepsArePulledToTheCentre(t *testing.T) {
	onWorker(func(w *worker[float64]) {
		r := &elastic[float64]{Settings: with(func(a *Settings) { a.Tau = 2 })}
		for i, want := range []float64{0.9 + 0.06*0.1, 0.806 + 0.06*0.194} {
			if learn(r, w, all(1)) != (i == 1) {
				t.Errorf("it pushes wrongly at step %d", i+1)
			}
			expectNear(t, "the weight", w.own.W[0], want)
		}
		expectNear(t, "the payload", r.Payload(w).dense[0], w.own.W[0])
	})
}

func TestHogwildWritesOnlyTouchedRows(t *testing.T) {
	for _, near := range []bool{true, false} {
		onWorker(func(w *worker[float64]) {
			shards := cutShards[float64](layout, []int{0})
			weights := newSharedWeights[float64](w.Team, shards, &shards[0])
			shared := weights.window
			copy(shared.Local(), all(1))
			if near {
				w.own.W = shared.Local()
			}
			w.own.optimizer.WeightDecay = 0.5 // which would show in any row that is written
			r := &hogwild[float64]{
				Settings: with(func(a *Settings) { a.MaxWriters = 1 }),
				shared:   weights, inPlace: near, layout: layout,
				writers: w.words.At(0, writersWord), random: rand.New(rand.NewPCG(1, 2)),
			}
			gradient, row := all(0), simd.Line[float64]()
			gradient[2*row], gradient[99*row] = 1, 2
			learn(r, w, gradient)
			for i, want := range map[int]float64{1: 1, 2: 0.85, 3: 1, 99: 0.75} {
				expectNear(t, "a row's weight", shared.Local()[i*row], want)
			}
			copy(shared.Local(), all(1))
			r.SparseRatio = 0.25
			learn(r, w, all(1))
			isOne := func(x float64) bool { return x == 1 }
			written := len(slices.DeleteFunc(slices.Clone(shared.Local()), isOne)) / row
			if written < 15 || written > 35 {
				t.Errorf("%d of 100 rows are written", written)
			}
		})
	}
}

func TestBatchesDoneOutOfOrderAreRemembered(t *testing.T) {
	var s checkpoint.State
	for _, step := range []int{0, 3, 5, 2} {
		s.Finish(step, 10)
	}
	if s.Step != 4 || s.Samples != 40 || !slices.Equal(s.Unfinished, []int{1, 4}) {
		t.Errorf("%+v", s)
	}
}

func TestDampingLengthensOnlyTheUsualAdamsMomentum(t *testing.T) {
	adam, sgd := optim.Defaults("adam"), optim.Defaults("sgd")
	chosen := adam
	chosen.Betas[0] = 0.5
	for name, c := range map[string]struct {
		mode           string
		optimizer      optim.Config
		delay, updates int
		beta1, rate    float64
	}{
		"delayed":      {"delayed", adam, 24, 10_000, 1 - 1.0/384, 0.5},
		"async":        {"async", adam, 24, 10_000, 1 - 1.0/384, 1},
		"a short run":  {"async", adam, 24, 800, 0.99, 1},
		"a long delay": {"async", adam, 100, 1e6, 0.999, 1},
		"one worker":   {"delayed", adam, 1, 10_000, 0.9, 1},
		"elastic":      {"elastic", adam, 24, 10_000, 0.9, 1},
		"chosen betas": {"delayed", chosen, 24, 10_000, 0.5, 1},
		"sgd":          {"delayed", sgd, 24, 10_000, 0.9, 1},
	} {
		d := dampingFor(findMode[float64](c.mode).traits, true, c.optimizer, c.delay, c.updates)
		expectNear(t, name+", beta1", d.optimizer.Betas[0], c.beta1)
		expectNear(t, name+", the rate's factor", d.rateFactor(c.updates), c.rate)
	}
}
