package cuda

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
)

// trust gives the kernels that a device would use a trial, and if they fail, the plain ones.
func trust[T simd.Float](gpu *GPU, net kernels.Net, o Options, rule simd.Rule, samples *kernels.Samples) error {
	p := planFor[T](gpu, net, o, rule)
	err := try[T](gpu, p, o, samples)
	if err == nil || p.plain || errors.Is(err, memory.ErrExhausted) {
		return err
	}
	o.Plain = true
	if try[T](gpu, planFor[T](gpu, net, o, rule), o, samples) != nil {
		return err
	}
	gpu.Distrust = err.Error()
	return nil
}

// A trial is a few steps of the same net on the GPU and on the CPU. The samples are the first of the run's own.
type trial[T simd.Float] struct {
	gpu     *GPU
	net     kernels.Net
	choice  choice
	options Options
	rule    simd.Rule
	samples kernels.Samples
}

// try returns nil if the plan's kernels agree with the CPU. The user's cache remembers that they do.
func try[T simd.Float](gpu *GPU, p *plan, o Options, samples *kernels.Samples) error {
	verdict := cacheFile("trial", fmt.Sprint(gpu.Name, gpu.driver, p.net.Widths, p.choice, p.modules()))
	if verdict.read() != nil {
		return nil
	}
	t := &trial[T]{gpu: gpu, net: shrunk(p.net), choice: p.choice, options: o, rule: simd.Rule(p.Rule)}
	t.takeSamples(samples)
	// A unit at a corner of ReLU may fall either way, so one disagreement does not decide.
	const attempts = 3
	var err error
	for seed := range uint64(attempts) {
		err = t.run(seed)
		if !errors.As(err, new(disagreement)) {
			break
		}
	}
	if err == nil {
		verdict.write([]byte("passed"))
	} else if errors.Is(err, errNoVerdict) {
		return nil
	}
	return err
}

// errNoVerdict is for samples that overflow on the CPU too. The run itself then reports them.
var errNoVerdict = errors.New("the trial's gradient is zero or not finite")

// A disagreement is a trial's failure.
type disagreement struct {
	gpu  *GPU
	what string
}

func (d disagreement) Error() string {
	return fmt.Sprintf("%v: in a trial step, %s differs from the CPU's", d.gpu, d.what)
}

// shrunk narrows a large net's hidden layers. It leaves one that a persistent kernel could take as it is.
func shrunk(net kernels.Net) kernels.Net {
	net.Widths = slices.Clone(net.Widths)
	hidden := net.Widths[1:net.Layers()]
	for len(hidden) > 0 && net.Parameters() > mostPersistentParameters && slices.Max(hidden) > unit {
		widest := slices.Index(hidden, slices.Max(hidden))
		hidden[widest] = roundUp(hidden[widest]/2, unit)
	}
	return net
}

func (t *trial[T]) takeSamples(samples *kernels.Samples) {
	const mostRows = 150 // several tiles, and a part of one
	rows := min(samples.X.Rows, t.options.Capacity, mostRows)
	t.samples = *samples
	t.samples.X.Rows, t.samples.Y.Rows = rows, rows
	if samples.Y.Columns == 0 {
		columns := t.net.Widths[t.net.Layers()]
		if t.net.Loss == kernels.CrossEntropy {
			columns = 1
		}
		t.samples.Y = simd.NewTable(simd.Float32, rows, columns)
		t.samples.YScale = simd.NewScaling(make([]float64, columns), slices.Repeat([]float64{1}, columns))
	}
	o := &t.options
	o.Options = kernels.Options{
		Capacity: rows, Threads: 1, Frozen: o.Frozen, Decays: o.Decays, Lazy: o.Lazy, LoRARank: o.LoRARank,
		Starts: o.Starts, Dropout: o.Dropout,
	}
	o.Clip, o.GPUMemory = 0, nil
	for row := 0; row < rows && t.net.EmbeddingBag != nil; row++ {
		o.Entries += t.net.EmbeddingBag.Bags * max(samples.Sparse.Length(row), 1)
	}
}

// allRows is a batch of all of a trial's samples. The GPU shuffles them and the host does not, which changes no sum.
type allRows int32

func (n allRows) Rows(dst []int, position int) {
	for i := range dst {
		dst[i] = position + i
	}
}

func (n allRows) Shuffle() kernels.Shuffle {
	return kernels.Shuffle{Key: 0x0123456789abcdef, Rows: int32(n), Block: 1, Window: int32(n)}
}

func (n allRows) Set() kernels.Batch { return n }

func randomWeights[T simd.Float](layout *kernels.Layout, random *rand.Rand) []T {
	weights := simd.Alloc[T](layout.Size)
	for l, panels := range layout.Layers {
		shape := layout.Shapes[l]
		limit := 1 / math.Sqrt(float64(shape.In))
		if shape.Table {
			limit = 0.1
		}
		for _, p := range panels {
			for row := int(truth(shape.Unbiased)); row < p.Rows; row++ {
				for j := range p.Used {
					weights[p.Offset+row*p.Stride+j] = T(limit * (2*random.Float64() - 1))
				}
			}
		}
	}
	return weights
}

func (t *trial[T]) parameters(layout *kernels.Layout, seed uint64) (p kernels.Parameters[T]) {
	random := rand.New(rand.NewPCG(seed, 0))
	p.W = randomWeights[T](layout, random)
	for _, moment := range []*[]T{&p.M, &p.V}[:t.rule.Moments()] {
		*moment = simd.Alloc[T](layout.Size)
	}
	if t.options.LoRARank > 0 {
		p.Base = randomWeights[T](kernels.NewLayout[T](t.net), random)
	}
	return p
}

func (t *trial[T]) backpropagate(d kernels.Device[T]) {
	d.Load(&t.samples, allRows(t.samples.X.Rows), t.samples.X.Rows)
	d.Backpropagate(nil)
}

// train takes two steps on the device's own gradient, and one through the host. It returns the sum of their losses.
func (t *trial[T]) train(d kernels.Device[T], s *simd.Step, gradient []T) float64 {
	for range 2 {
		t.backpropagate(d)
		d.Update(s, 0, len(gradient), [][]T{nil})
	}
	t.backpropagate(d)
	d.Gradient(gradient, 0, len(gradient))
	d.Update(s, 0, len(gradient), [][]T{gradient})
	d.Fetch()
	loss, _ := d.Loss()
	return loss
}

// onCPU trains with a step that moves the weights by a hundredth, whatever the scale of the samples.
func (t *trial[T]) onCPU(parameters kernels.Parameters[T], gradient []T) (s *simd.Step, loss float64, err error) {
	d, err := cpu.New(t.net, parameters, t.options.Options)
	if err != nil {
		return nil, 0, err
	}
	defer d.Close()
	t.backpropagate(d)
	d.Gradient(gradient, 0, len(gradient))
	d.Loss()
	scale := 0.01 * distance(parameters.W, nil) / distance(gradient, nil)
	s = &simd.Step{Rule: t.rule, Scale: scale, Rate: 1, Shrink: 1, Beta1: 0.5, Beta2: 0.5, Epsilon: 1}
	if t.rule.TakesSigns() {
		s.Rate = 1e-3 // which is how far it moves each weight
	}
	if scale > 0 && simd.Finite(float64(T(scale))) {
		loss = t.train(d, s, gradient)
	}
	if loss == 0 || !simd.Finite(loss) {
		return nil, 0, errNoVerdict
	}
	return s, loss, nil
}

func (t *trial[T]) onGPU(
	p *plan, parameters kernels.Parameters[T], s *simd.Step, gradient []T,
) (loss float64, err error) {
	d, err := newDevice(t.gpu, p, parameters, t.options, nil)
	if err != nil {
		return 0, err
	}
	defer d.abandon()
	defer Catch(&err)
	return t.train(d, s, gradient), nil
}

func (t *trial[T]) run(seed uint64) error {
	p := newPlan[T](t.gpu.hardware, t.net, &t.options, t.rule)
	p.adopt(t.choice)
	want, got := t.parameters(p.layout, seed), t.parameters(p.layout, seed)
	before, gradient := slices.Clone(want.W), simd.Alloc[T](p.layout.Size)
	s, wantLoss, err := t.onCPU(want, gradient)
	if err != nil {
		return err
	}
	loss, err := t.onGPU(p, got, s, gradient)
	if err != nil {
		return err
	}
	tolerance := 0.01
	if !t.choice.exact {
		tolerance = 0.3
	}
	if !(math.Abs(loss-wantLoss) <= tolerance/10*math.Abs(wantLoss)) {
		return disagreement{t.gpu, "the loss"}
	}
	for l, shape := range p.layout.Shapes {
		lo, hi := p.layout.Range(l)
		agrees := near(got.W[lo:hi], want.W[lo:hi], before[lo:hi], tolerance)
		if t.rule.TakesSigns() { // which may fall either way near zero, while the moment stays close
			agrees = near(got.W[lo:hi], want.W[lo:hi], before[lo:hi], 0.7) &&
				near(got.M[lo:hi], want.M[lo:hi], nil, tolerance)
		}
		if !agrees {
			return disagreement{t.gpu, fmt.Sprint("the update of layer ", shape.Layer)}
		}
	}
	return nil
}

// near reports whether got differs from want by no more than a share of the way from before.
func near[T simd.Float](got, want, before []T, tolerance float64) bool {
	const rounding = 1e-6
	return distance(got, want) <= tolerance*distance(want, before)+rounding*distance(before, nil)
}

// distance returns the Euclidean one, from zero if b is nil.
func distance[T simd.Float](a, b []T) float64 {
	squares := 0.0
	for i, x := range a {
		if b != nil {
			x -= b[i]
		}
		squares += float64(x) * float64(x)
	}
	return math.Sqrt(squares)
}
