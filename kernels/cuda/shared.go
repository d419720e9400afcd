package cuda

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// These types and constants are the kernels' too: declarations writes them in C.

const (
	blockThreads = 256
	warpThreads  = 32
	blockWarps   = blockThreads / warpThreads
	tileSide     = 32 // of a product's output, for one block
	tileDepth    = 64
	tileStride   = tileSide + 4 // keeps rows aligned for vector loads
	manyRows     = 4            // for each warp of the fused kernel, in a large batch

	touchedCount, ownCount = 0, 1 // places in a table's counts
)

// A layer's weights are a Depth x Columns matrix: a row for each input, one of biases, and then zeros.
// A row of its Input is as long as Depth: the inputs, a 1, and then zeros.
type layer struct {
	Input                        address `c:"T*"`
	Output                       address `c:"T*"`
	Slope                        address `c:"T*"` // of the activation
	Delta                        address `c:"T*"` // the loss's derivative by the output, before the activation
	Offset                       int64   // of the weights
	In, Out                      int32
	Depth, Columns, OutputStride int32
	Frozen                       int32
	SharedVariant, _             int32
	Variants, Unbiased           int32 // each variant has a matrix

	Decay, Limit, BiasLimit                    float64 // of updates
	Scale, BiasScale, ReadLimit, BiasReadLimit float64 // of the grid, if there is one
}

// lists are [kernels.Lists].
type lists struct {
	Starts address `c:"const int*"`
	Index  address `c:"const int*"`
	Values address `c:"const T*"`
}

// sparse is a table, which starts the arrays of parameters and is laid out as on the host, and a [kernels.Selection].
// Layer 0 then has no weights, and stands for what the table passes on.
type sparse struct {
	Bags, ByRow, ByShared lists
	Touched               address `c:"const int*"`
	Counts                address `c:"const int*"` // of the touched rows: all, and without the shared ones
	Errors                address `c:"T*"`         // a row for each bag
	Size                  int64
	SharedLimit           float64

	Inputs, SharedRows, Width, Columns int32
	BagsInARow, Join, Lazy             int32
	_                                  int32
}

// A table is a [simd.Table], and its scaling.
type table struct {
	Bytes   address `c:"const void*"`
	Centre  address `c:"const double*"`
	Scale   address `c:"const double*"`
	Stride  int64
	Element int32
	_       int32
}

// A step is what changes from one replay of a graph to the next. The batch's row numbers follow it.
type step struct {
	Scale, Decay, Rate, Shrink, Beta1, Beta2, Epsilon float64
}

// A tally adds up batches until the host takes it.
type tally struct {
	Loss, Correct, SquaredError float64
	Sound                       int32 // batches before the first that was not finite
	Failed                      int32
}

// An argument is every kernel's one parameter.
type argument struct {
	X, Y     table
	Sparse   sparse
	Layers   address `c:"const Layer*"`
	Learning address `c:"const Layer*"` // the same, or adapters
	Bounds   address `c:"const int*"`   // where each variant's rows start
	Step     address `c:"const Step*"`
	Tally    address `c:"Tally*"`
	Scores   address `c:"double*"` // three for each row
	Squares  address `c:"double*"` // one for each block of the total
	W        address `c:"T*"`
	Base     address `c:"const T*"` // the net's own weights: W, unless that is adapters
	Read     address `c:"T*"`       // the dense ones as a pass reads them
	M        address `c:"T*"`
	V        address `c:"T*"`
	Gradient address `c:"T*"` // one array for each split of the rows
	Size     int64
	Clip     float64

	Count, Lowest    int32 // of layers, and the first that learns
	Activation, Loss int32
	Rule             int32
	Rows             int32
	First, End       int32 // the layers to work on
	Splits, Blocks   int32
	Training         int32
	Widest, Room     int32 // in the fused kernel: a row of activations, and a layer's weights
	LearningCount    int32
}

func cName(t reflect.Type) string {
	if name, basic := map[reflect.Kind]string{reflect.Int32: "int", reflect.Int64: "long long", reflect.Float64: "double"}[t.Kind()]; basic {
		return name
	}
	return strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
}

// declarations returns the C that comes before the kernels.
func declarations(element simd.Element) string {
	var b strings.Builder
	fmt.Fprintf(&b, "typedef %s T;\n", map[simd.Element]string{simd.Float32: "float", simd.Float64: "double"}[element])
	constants := []any{
		"THREADS", blockThreads, "LANES", warpThreads, "WARPS", blockWarps, "SIDE", tileSide, "DEPTH", tileDepth, "STRIDE", tileStride,
		"MANY_ROWS", manyRows, "UINT8", int(simd.Uint8), "FLOAT32", int(simd.Float32), "MOMENTUM", int(simd.Momentum), "ADAM", int(simd.Adam),
		"TOUCHED", touchedCount, "OWN", ownCount,
	}
	for i, name := range kernels.Activations {
		constants = append(constants, strings.ToUpper(string(name)), i)
	}
	for i, name := range kernels.Losses {
		constants = append(constants, strings.ToUpper(strings.ReplaceAll(string(name), "-", "_")), i)
	}
	for i, name := range kernels.Joins {
		constants = append(constants, strings.ToUpper(string(name)), i)
	}
	for pair := range slices.Chunk(constants, 2) {
		fmt.Fprintf(&b, "constexpr int %s = %d;\n", pair...)
	}
	for _, value := range []any{layer{}, lists{}, sparse{}, table{}, step{}, tally{}, argument{}} {
		t := reflect.TypeOf(value)
		fmt.Fprintf(&b, "struct %s {\n", cName(t))
		for field := range t.Fields() {
			kind := field.Tag.Get("c")
			if kind == "" {
				kind = cName(field.Type)
			}
			fmt.Fprintf(&b, "  %s %s;\n", kind, strings.ToLower(field.Name[:1])+field.Name[1:])
		}
		fmt.Fprintf(&b, "};\nstatic_assert(sizeof(%s) == %d, \"Go lays it out otherwise\");\n", cName(t), t.Size())
	}
	return b.String()
}
