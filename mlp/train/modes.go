package train

import (
	"cmp"

	"github.com/convoy/convoy/internal/simd"
)

// Asynchrony holds the settings of the modes in which ranks do not keep in step. docs/asynchronous.md explains them.
type Asynchrony struct {
	Mode string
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

// The choices.
var (
	Modes         = []string{"sync", "async", "hogwild", "delayed", "elastic"}
	StaleScalings = []string{"inverse", "exponential"}
	DelayScalings = []string{"none", "linear", "exponential", "adaptive"}
)

// MaxLocalSteps is the most steps that a worker takes between pushes.
const MaxLocalSteps = 256

var defaultAsynchrony = Asynchrony{
	Mode: "sync", LookAhead: true, StaleScaling: "inverse", StaleFactor: 0.9, PushEvery: 1, SparseRatio: 1,
	DelayScaling: "linear", DelayFactor: 0.5, Alpha: 0.6, Beta: -1, Tau: 10,
}

func (a *Asynchrony) asynchronous() bool { return a.Mode != "sync" && a.Mode != "" }

func (c *Config) validateMode(ranks int) error {
	a, sync := &c.Asynchrony, !c.asynchronous()
	return firstMistake(
		oneOf("--mode", a.Mode, Modes), oneOf("--stale-scaling", a.StaleScaling, StaleScalings), oneOf("--delay-scaling", a.DelayScaling, DelayScalings),
		within("--push-every", a.PushEvery, 1, MaxLocalSteps), within("--elastic-tau", a.Tau, 1, MaxLocalSteps),
		unless(min(a.MaxStaleness, a.MaxDelay, a.MaxWriters) >= 0, "--max-staleness, --max-delay and --max-writers cannot be negative"),
		unless(a.StaleFactor > 0 && a.StaleFactor <= 1, "--stale-factor is %v, not above 0 and up to 1", a.StaleFactor),
		unless(a.SparseRatio > 0 && a.SparseRatio <= 1, "--sparse-ratio is %v, not above 0 and up to 1", a.SparseRatio),
		unless(a.DelayFactor >= 0, "--delay-factor is %v, not a number from 0 up", a.DelayFactor),
		unless(a.Alpha >= 0, "--elastic-alpha is %v, not a number from 0 up", a.Alpha),
		unless(a.Beta < 1, "--elastic-beta is %v, not from 0 to below 1", a.Beta),
		unless(sync || ranks > 1, "--mode %s needs rank 0 and at least one worker; start with mpirun -np 2", a.Mode),
		unless(sync || c.Aggregate == "root" || c.Aggregate == "", "--mode %s has rank 0 take each gradient as it comes, so there is no sum for --aggregate %s", a.Mode, c.Aggregate),
		unless(sync || !c.Optimizer.Lazy, "--lazy is for --mode sync; hogwild also leaves untouched rows alone"),
		unless(sync || c.Wire != "bf16", "--mode %s sends weights as well as gradients, which --wire bf16 would spoil", a.Mode),
	)
}

// forWorkers fills in the defaults that depend on the number of workers.
// With w of them, a push is normally w-1 steps stale, and a delayed one twice that.
func (a Asynchrony) forWorkers(w int) Asynchrony {
	a.MaxStaleness, a.MaxDelay = cmp.Or(a.MaxStaleness, max(10, 3*w)), cmp.Or(a.MaxDelay, max(20, 6*w))
	if a.Beta < 0 {
		a.Beta = min(0.9, max(0, 1-2/float64(w+1)))
	}
	return a
}

// A rule is what sets one asynchronous mode apart.
type rule[T simd.Float] interface {
	// Prepare runs on a worker before each batch.
	Prepare(w *worker[T])
	// Learn uses the gradient of a worker's batch, and reports whether it is time to push.
	Learn(w *worker[T], rate float64, samples int) bool
	// Payload returns what the worker pushes.
	Payload(w *worker[T]) []T
	// Receive applies a payload on rank 0, unless it is too stale.
	Receive(m *master[T], payload []T, p pushed) (applied bool)
}

// pushed describes a payload to a rule.
type pushed struct {
	staleness        int // updates of rank 0's weights since those that the worker started from
	batches, samples int
	rate             float64 // the schedule's, before any scaling
}
