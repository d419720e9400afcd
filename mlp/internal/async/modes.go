// Package async trains without keeping the ranks in step. Workers draw batches by number from a counter on rank 0,
// and push to the servers, each of which holds a shard of the weights. Rank 0 is the first server, and by default
// the only one. The workers all share one loop, and a mode is a rule in a file of its own.
package async

import (
	"cmp"
	"fmt"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/plan"
)

// Settings are those of the modes in which ranks do not keep in step. docs/asynchronous.md explains them.
type Settings struct {
	Mode    string
	Servers int // ranks that hold a shard of the weights; 0: one
	// LookAhead has async and delayed workers compute gradients where momentum will have taken the weights.
	LookAhead bool

	MaxStaleness int // of async and elastic; 0: by the number of workers
	StaleScaling string
	StaleFactor  float64
	PushEvery    int

	SparseRatio float64
	MaxWriters  int // 0: any number

	MaxDelay     int // 0: by the number of workers
	DelayScaling string
	DelayFactor  float64

	Alpha float64
	Beta  float64 // negative: by the number of workers
	Tau   int
}

// MaxLocalSteps is the most steps that a worker takes between pushes.
const MaxLocalSteps = 256

// Defaults returns the usual settings, with no mode.
func Defaults() Settings {
	return Settings{
		Servers:      1,
		LookAhead:    true,
		StaleScaling: "inverse",
		StaleFactor:  0.9,
		PushEvery:    1,
		SparseRatio:  1,
		DelayScaling: "linear",
		DelayFactor:  0.5,
		Alpha:        0.6,
		Beta:         -1,
		Tau:          10,
	}
}

func (s *Settings) servers() int { return max(s.Servers, 1) }

// Pushing returns what a plan must know of the mode.
func Pushing(s Settings) plan.Pushing {
	m := findMode[float32](s.Mode)
	return plan.Pushing{
		Servers:       s.servers(),
		Period:        m.period(&s),
		Overlaps:      m.lanes > 1,
		SharesWeights: m.sharesWeights,
	}
}

// forWorkers fills in the defaults that depend on the number of workers.
// With w of them, a push is normally w-1 steps stale, and a delayed one twice that.
func (s Settings) forWorkers(w int) Settings {
	s.MaxStaleness = cmp.Or(s.MaxStaleness, max(10, 3*w))
	s.MaxDelay = cmp.Or(s.MaxDelay, max(20, 6*w))
	if s.Beta < 0 {
		s.Beta = min(0.9, max(0, 1-2/float64(w+1)))
	}
	return s
}

// A rule is what sets one mode apart.
type rule[T simd.Float] interface {
	// Prepare runs on a worker before each batch.
	Prepare(w *worker[T])
	// Learn uses the gradient of a worker's batch, and reports whether it is time to push.
	Learn(w *worker[T], rate float64, samples int) bool
	// Payload returns what the worker pushes.
	Payload(w *worker[T]) *part[T]
	// Receive applies a shard of a payload on its server, unless it is too stale.
	Receive(l *learner[T], payload *part[T], p pushed) (applied bool)
}

// pushed describes a payload to a rule.
type pushed struct {
	staleness        int // updates of rank 0's weights since those that the worker started from
	batches, samples int
	rate             float64 // the schedule's, before any scaling
}

// traits are what the loops must know of a mode.
type traits struct {
	name   string
	lanes  int                 // pushes that a worker may have unanswered
	period func(*Settings) int // the most batches in a push

	pushesGradients bool // the servers run the optimiser; otherwise each worker does
	sharesWeights   bool // workers write into the servers' windows, and push no payload
	slowsWithDelay  bool // the rule's own scaling does not fall enough with the usual staleness
}

// everyBatch is the period of a mode that takes no local steps.
func everyBatch(*Settings) int { return 1 }

// A mode is an entry in the table.
type mode[T simd.Float] struct {
	traits
	newRule func(*Exchange[T]) rule[T]
}

func modes[T simd.Float]() []mode[T] {
	return []mode[T]{
		{parameterServerTraits, newParameterServer[T]},
		{hogwildTraits, newHogwild[T]},
		{delayedTraits, newDelayed[T]},
		{elasticTraits, newElastic[T]},
	}
}

// Modes returns the names of the modes.
func Modes() (names []string) {
	for _, m := range modes[float32]() {
		names = append(names, m.name)
	}
	return names
}

// findMode panics for a name that is not one of [Modes].
func findMode[T simd.Float](name string) mode[T] {
	for _, m := range modes[T]() {
		if m.name == name {
			return m
		}
	}
	panic(fmt.Sprintf("the table of modes lacks %q", name))
}
