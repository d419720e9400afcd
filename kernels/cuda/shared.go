package cuda

import "github.com/convoy/convoy/kernels"

// These types and constants are the kernels' too: declare.go writes them in C.

const (
	blockThreads      = 256
	largeBlockThreads = 1024
	warpThreads       = 32
	blockWarps        = blockThreads / warpThreads

	unit       = 16  // the side of a warp's smallest product; widths are padded to it
	rowUnit    = 64  // a gathered batch is padded to it
	rowGap     = 4   // after a row in shared memory, so that lanes do not meet in a bank
	mostBlocks = 256 // of a persistent kernel

	biasSlab   = 64 // columns whose biases' gradients one block sums
	fewOutputs = 32 // up to which only fewLanes share a row's loss
	fewLanes   = 4

	sortTile  = 2048 // entries that one block sorts
	viewSlab  = 64   // columns of a table's view that one block sums
	digits    = 256  // of one pass of the sort
	runLength = 128  // sorted entries that one thread sums
	tableSlab = 32   // columns of a table whose gradient is summed at a time
)

// A layer's weights are a matrix Columns wide: a row of biases, and then Depth rows for the inputs. Padding is zero.
// A row of its Input is Depth long, and one of its Output, Kept or Delta is Columns long.
type layer struct {
	Input     address `c:"Stored*"`
	Output    address `c:"Stored*"`
	Kept      address `c:"Stored*"` // for the activation's slope: the output itself, or else the sum
	Delta     address `c:"Stored*"` // the loss's derivative by the sum
	Read      address `c:"Stored*"` // the weights as a pass reads them
	Parts     address `c:"T*"`      // of the gradient, one for each of Splits; just one is the gradient itself
	BiasParts address `c:"T*"`      // one row for each variant and strip
	Offset    int64   // of the weights

	In, Out, Depth, Columns int32
	Activation              int32
	Variants, SharedVariant int32 // each variant has a matrix
	Frozen                  int32
	Splits                  int32
	Gated                   int32 // gate finishes its delta, and sums its biases' gradient
	Adapter                 int32 // the first of its pair among the layers that learn, or -1
	Drops                   int32 // storeOutputs applies dropout; after a join, that kernel does
	MaskFirst, _            int32 // see [simd.Mask]

	Decay, Start, Limit, BiasLimit             float64 // of updates
	Scale, BiasScale, ReadLimit, BiasReadLimit float64 // of the grid, if there is one
}

// An entry is a key to sort by, and what it stands for.
type entry struct{ Key, Item int32 }

// A span is a bag's entries.
type span struct{ First, End int32 }

// A sort is one pass of the radix sort.
type sort struct {
	From       address `c:"Entry*"`
	To         address `c:"Entry*"`
	ValuesFrom address `c:"T*"`
	ValuesTo   address `c:"T*"`
	Count      address `c:"const int*"`
	Counts     address `c:"int*"` // by digit and tile
	Totals     address `c:"int*"` // by digit
	Starts     address `c:"int*"`

	Tiles, Shift int32
}

// sparse is a table, which starts the arrays of parameters and is laid out as on the host.
// Layer 0 then has no weights, and stands for what the table passes on.
type sparse struct {
	Bags    address `c:"Span*"`
	Entries address `c:"Entry*"`
	Values  address `c:"T*"`
	Errors  address `c:"T*"`     // a row for each bag; layer 0's delta, unless a join needs more
	Carries address `c:"T*"`     // a row for each run
	ByKing  address `c:"Entry*"` // the bags, if they are to be looked up in that order
	View    address `c:"short*"`
	List    address `c:"const int*"` // of the rows in Packed; both are in the host's memory
	Packed  address `c:"T*"`
	Size    int64   // of the table in the gradient

	SharedLimit     float64
	Unit, BiasUnits float64 // the grid's step, and that of the biases as a multiple of it

	Rows, Inputs, SharedRows   int32
	Width, Columns, BagStride  int32
	BagsInARow, Join, Variants int32
	Activation                 int32
	Listed, _                  int32
}

// A table is the shape of a [simd.Table], and its scaling to Columns inputs. The arrays are Padded long.
type table struct {
	Centre address `c:"const double*"`
	Scale  address `c:"const double*"`
	Source address `c:"const int*"`
	Low    address `c:"const T*"`
	High   address `c:"const T*"`
	Stride int64

	Element, Columns, Padded, _ int32
}

// coefficients are those of a [simd.Step]. They are data, not arguments, or a graph would repeat its first step's.
type coefficients struct{ Scale, Decay, Rate, Shrink, Beta1, Beta2, Epsilon, Number float64 }

// A step is a batch, and the update that follows it.
type step struct {
	Coefficients coefficients
	Order        kernels.Shuffle
	Numbers      address `c:"const int*"` // the rows that the order deals, unless those are 0, 1, 2...
	X            address `c:"const void*"`
	Y            address `c:"const void*"`
	Weights      address `c:"const float*"` // for the rows of X, if they have any
	Origins      address `c:"const int*"`   // their numbers in the data, unless those are 0, 1, 2...

	// The bags of a sparse batch: where each starts in the batch, and where each row's start in Index and Values.
	Starts  address `c:"const int*"`
	Sources address `c:"const long long*"`
	Index   address `c:"const int*"`
	Values  address `c:"const T*"`

	Rows, Bags, Entries int32
	Key                 int32 // of dropout
}

// A score is a [kernels.Score] without its rows.
type score struct{ Loss, Correct, SquaredError float64 }

// A tally adds up batches until the host takes it.
type tally struct {
	Score  score
	Sound  int32 // batches before the first that was not finite
	Failed int32
}

// peers are the workers of an [Exchange].
type peers struct {
	Memory       address `c:"T* const*"` // each worker's: the sum, and then its slots
	Order        uint64  // of the filled slots, four bits each
	Marks, Piece int64   // elements

	Count, Own, Slot, Filled int32
}

// An argument is every kernel's one parameter.
type argument struct {
	Layer, Next layer // to work on
	X, Y        table
	Sparse      sparse
	Sort        sort
	Peers       peers

	Layers    address `c:"const Layer*"`
	Learning  address `c:"const Layer*"` // the same, or adapters
	Steps     address `c:"const Step*"`
	ByVariant address `c:"const Entry*"` // the batch's rows, if the GPU has sorted them
	Bounds    address `c:"const int*"`   // where each variant's rows start
	Inputs    address `c:"Stored*"`      // StepRows rows for each step
	Targets   address `c:"T*"`
	Logits    address `c:"T*"` // the last layer's output
	Scratch   address `c:"T*"` // of a persistent kernel
	Arrivals  address `c:"unsigned*"`
	Tally     address `c:"Tally*"`
	Scores    address `c:"Score*"`  // one for each block
	Squares   address `c:"double*"` // the same
	W         address `c:"T*"`
	Base      address `c:"const T*"` // the net's own weights: W, unless that is adapters
	M         address `c:"T*"`
	V         address `c:"T*"`
	Gradient  address `c:"T*"` // Size elements, and then a mark for each row of the table
	Size      int64
	Clip      float64
	KeptScale float64 // of dropout

	Count, LearningCount int32 // of layers
	Loss, Rule           int32
	Rows                 int32
	StepCount, StepRows  int32
	GatherRows           int32 // for a block
	Strips               int32 // of rows, in which the biases' gradients are summed
	SquareCount          int32
	Training, Learns     int32
	InParts              int32 // the gradient has not been added up
	ChecksInputs         int32 // gather fails a step whose inputs are not finite
	DropThreshold, _     int32
}

// A netLayer is a layer as a constant of a persistent kernel. The places are in its shared memory, or its scratch.
type netLayer struct {
	Out, Depth, Columns, Offset, Frozen  int32
	WeightsAt, OutputAt, KeptAt, DeltaAt int32
	Activation, Drops, MaskFirst         int32
	Decay, Start                         float64
}
