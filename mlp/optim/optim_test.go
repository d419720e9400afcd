package optim

import (
	"math"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/simd"
)

// descend returns a weight of 1 after one step on a gradient of 4, which is the sum over 2 samples.
func descend(c Config) float64 {
	state := simd.State[float64]{W: []float64{1}, M: []float64{0}, V: []float64{0}}
	step := c.Step(0, c.Rate, 2)
	simd.NewUnit[float64](simd.Portable).Update(&step, state.W, state.All(), [][]float64{{4}}, 0)
	return state.W[0]
}

func TestEveryOptimiserTakesItsFirstStep(t *testing.T) {
	want := map[string]float64{"sgd": 0.75, "adam": 0.9, "adamw": 0.85, "lion": 0.85}
	for _, name := range Names {
		c := Defaults(name)
		if err := c.Validate(); err != nil {
			t.Error(err)
		}
		c.Rate, c.WeightDecay = 0.1, 0.5
		if got := descend(c); math.Abs(got-want[name]) > 1e-8 {
			t.Errorf("%s leads to %v, not %v", name, got, want[name])
		}
	}
}

func TestAStepCanBeCorrectedForAnotherNumber(t *testing.T) {
	c := Defaults("adam")
	got, want := c.Step(500, 0.1, 1), c.Step(2, 0.1, 1)
	got.Correct(3)
	if math.Abs(got.Rate/want.Rate-1) > 1e-14 || math.Abs(got.Epsilon/want.Epsilon-1) > 1e-14 {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestTheRateWarmsUpAndFollowsACosine(t *testing.T) {
	c := Config{Rate: 2, Warmup: 4, Schedule: "cosine"}
	for step, want := range map[int]float64{0: 0.5, 3: 2, 4: 2, 9: 1, 14: 0} {
		if got := c.RateAt(step, 14); math.Abs(got-want) > 1e-15 {
			t.Errorf("step %d has the rate %v, not %v", step, got, want)
		}
	}
}

func TestAMistakeIsNamedByItsFlag(t *testing.T) {
	for flag, spoil := range map[string]func(*Config){
		"--optimizer":    func(c *Config) { c.Name = "adagrad" },
		"--schedule":     func(c *Config) { c.Schedule = "steps" },
		"--lr":           func(c *Config) { c.Rate = math.NaN() },
		"--weight-decay": func(c *Config) { c.Decays = []float64{0, -1} },
		"--momentum":     func(c *Config) { c.Momentum = 0.5 },
		"--betas":        func(c *Config) { c.Betas[1] = 1 },
	} {
		c := Defaults("lion")
		spoil(&c)
		if err := c.Validate(); err == nil || !strings.HasPrefix(err.Error(), flag) {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}
