package kernels

import (
	"slices"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
)

// Samples are inputs and targets as they are stored, and the scaling that a device applies as it loads them.
type Samples struct {
	X, Y           simd.Table // Y has no columns if the targets are unknown
	XScale, YScale *simd.Scaling

	// Sparse is set for a net with a table. X then holds a record for each row, which only Sparse reads.
	Sparse *Sparse
	// Variant returns the one that a row uses, for a net that has several.
	Variant func(row int) int
	// Weights, unless nil, has a factor for each row, of its loss and gradient. A GPU's [Score] has it in all terms.
	Weights []float32
	// Transient says that the content changes between batches, so a device must keep no copy. The widths do not.
	Transient bool
	// GivenWeights, unless nil, are those that the user gave, without the classes'. Only the host's metrics read them.
	GivenWeights []float32
}

// Weight returns that of a row in the loss.
func (s *Samples) Weight(row int) float64 { return weightIn(s.Weights, row) }

// GivenWeight returns that of a row in the other metrics.
func (s *Samples) GivenWeight(row int) float64 { return weightIn(s.GivenWeights, row) }

func weightIn(weights []float32, row int) float64 {
	if weights == nil {
		return 1
	}
	return float64(weights[row])
}

// Sparse gives each row's bags of inputs. Several threads call its functions at once.
type Sparse struct {
	// Length returns the number of entries in each of a row's bags.
	Length func(row int) int
	// Expand writes the entries of a row's bags, one bag after another: the inputs' numbers and, if Valued, their
	// values.
	Expand func(row int, inputs []int32, values []float64)
	Valued bool // otherwise every value is 1
	// Longest and Total are of all rows' lengths.
	Longest, Total int
}

// A Batch lists rows of some samples.
type Batch interface {
	// Rows writes the batch's row numbers, from the given position on. Several threads call it at once.
	Rows(dst []int, position int)
}

// A Rest is a batch from some position on.
type Rest struct {
	Batch Batch
	First int
}

// Rows implements [Batch].
func (r *Rest) Rows(dst []int, position int) { r.Batch.Rows(dst, r.First+position) }

// Parameters are flat arrays in a net's [Layout]: its weights, and the moments that the optimiser keeps.
type Parameters[T simd.Float] struct {
	simd.State[T]
	Base []T // see [Options.LoRARank]
	// Backlog, unless nil, has steps that a table's rows have yet to take. It is only for CPUs, and the device's
	// caller appends each step.
	Backlog *Backlog[T]
}

// Options are what any device is made with.
type Options struct {
	Capacity int // the most samples in a batch
	Entries  int // the most that their bags have together
	Threads  int
	Shared   bool  // other ranks read the weights
	Frozen   []int // layers whose gradient is zero, and which no update changes

	Decays []float64 // by layer, a factor of each step's weight decay; nil: ones
	// Starts has, by layer, the updates that were made before it began to learn. Adam counts its steps from there.
	Starts []int
	Rule   simd.Rule // of the updates
	Lazy   bool      // an update leaves alone the rows of a table whose gradient is zero
	Defers bool      // the parameters have a [Backlog]

	// LoRARank, if it is not 0, has the device train adapters: the parameters are then in an [AdapterLayout], with the
	// net's own as Base.
	LoRARank int

	// Dropout applies in Backpropagate, to all hidden layers, frozen or not. It must be 0 with Forward.
	Dropout Dropout

	BF16 BF16

	Forward        bool // the device only predicts
	TensorParallel *TensorParallel

	// Memory is the account that the device's buffers in the host's memory are taken from. It may be nil.
	Memory *memory.Account
}

// A TensorParallel group is processes that work as the threads of one CPU device. Each makes the device with one
// thread and with parameters that they share, and all call its methods alike. Each gets the loss of all the samples.
type TensorParallel struct {
	Index, Size int
	Barrier     func()
	Memory      []byte // that they share: as much as cpu.SharedBytes says, zeroed
}

// LayoutFor returns that of the parameters which a device with these options trains.
func LayoutFor[T simd.Float](net Net, o *Options) *Layout {
	if o.LoRARank > 0 {
		return AdapterLayout[T](net, o.LoRARank, o.Frozen)
	}
	return NewLayout[T](net)
}

// Learns reports whether a layer's weights change.
func (o *Options) Learns(net Net, layer int) bool {
	return !o.Forward && !slices.Contains(o.Frozen, layer) && (o.LoRARank == 0 || layer > 0 || net.EmbeddingBag == nil)
}

// Lowest returns the first layer that learns. No error needs to go back past it.
func (o *Options) Lowest(net Net) (l int) {
	for l < net.Layers() && !o.Learns(net, l) {
		l++
	}
	return l
}

// A Device trains one net, from the parameters that it was given. It may queue work until a result is asked for.
// Losses and gradients are sums over the batch, not means.
// Ranges [lo, hi) are of the layout, and start and end with a row.
type Device[T simd.Float] interface {
	// SetStepKey gives the [StepKey] of the batches that are loaded from now on. Only dropout needs it.
	SetStepKey(key uint32)

	// Load makes the first n samples of a batch the current ones, or as many of them as it has room for.
	// It returns how many.
	Load(samples *Samples, batch Batch, n int) (taken int)

	// Backpropagate finds the loss, and leaves each layer's error ready for Gradient and
	// Update, which read no weights but their own. It calls await(n) before it reads any of
	// the given weights below n, so that the last step's update can still be under way.
	Backpropagate(await func(n int))

	// Loss returns the sum of the losses since its last call, and how many of those batches came
	// before one that was not finite. From that one on, Update changes nothing.
	Loss() (sum float64, sound int)

	// Gradient writes a range of the gradient.
	Gradient(dst []T, lo, hi int)

	// Update applies the step to a range, for the sum of the parts, in order.
	// A nil part stands for the device's own gradient.
	Update(step *simd.Step, lo, hi int, parts [][]T)

	// TableGradient returns the gradient of a table as the rows that the batch has touched.
	// It lasts until the next Load or update.
	TableGradient() simd.Rows[T]

	// UpdateTable applies the step to the ranges of a table's rows that the gradients stand for, which ascend.
	UpdateTable(step *simd.Step, gradients []simd.Rows[T])

	// Fetch brings the given parameters up to date, if the device works on a copy.
	Fetch()

	// Refresh is the reverse, for weights that the caller has changed.
	Refresh()

	// Close releases the device.
	Close()
}

// A Score holds sums over rows. With several targets, a row counts their mean. The error is in the targets' own units.
type Score struct {
	Rows, Loss, Correct, SquaredError float64
	// LossWeight is the sum of the rows' weights in Loss, and Weight that in Correct and SquaredError.
	LossWeight, Weight float64
}

// Add adds other's rows.
func (s *Score) Add(other Score) {
	s.Rows += other.Rows
	s.Loss += other.Loss
	s.Correct += other.Correct
	s.SquaredError += other.SquaredError
	s.LossWeight += other.LossWeight
	s.Weight += other.Weight
}
