package cuda

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// constants are integers that kernels are compiled with.
type constants map[string]int

func (c constants) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c)) {
		fmt.Fprintf(&text, "[[maybe_unused]] constexpr int %s = %d;\n", name, c[name])
	}
	return text.String()
}

// number gives each name its place in the list, as RELU for "relu".
func (c constants) number[Name ~string](names []Name) {
	for i, name := range names {
		c[strings.ToUpper(strings.ReplaceAll(string(name), "-", "_"))] = i
	}
}

func indexOf[Name comparable](names []Name, name Name) int32 { return int32(slices.Index(names, name)) }

func truth(b bool) int32 {
	if b {
		return 1
	}
	return 0
}

var cNumbers = map[reflect.Kind]string{
	reflect.Int32: "int", reflect.Int64: "long long", reflect.Uint64: "unsigned long long", reflect.Float64: "double",
}

func cName(t reflect.Type) string {
	if name, isNumber := cNumbers[t.Kind()]; isNumber {
		return name
	}
	return strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
}

func declareStruct(text *strings.Builder, t reflect.Type) {
	alignment := t.Align()
	if t.Size() == 8 { // it then moves as one word
		alignment = 8
	}
	fmt.Fprintf(text, "struct alignas(%d) %s {\n", alignment, cName(t))
	for field := range t.Fields() {
		kind := field.Tag.Get("c")
		if kind == "" {
			kind = cName(field.Type)
		}
		fmt.Fprintf(text, "  %s %s;\n", kind, strings.ToLower(field.Name[:1])+field.Name[1:])
	}
	fmt.Fprintf(text, "};\nstatic_assert(sizeof(%s) == %d, \"Go lays it out otherwise\");\n", cName(t), t.Size())
}

// declarations returns the C that comes before all kernels. Its numbers take size bytes, and activations storedSize.
func declarations(size, storedSize int) string {
	types := map[int]string{2: "BF16", 4: "float", 8: "double"}
	all := constants{
		"THREADS": blockThreads, "LARGE_THREADS": largeBlockThreads, "LANES": warpThreads, "WARPS": blockWarps,
		"UNIT": unit, "ROW_UNIT": rowUnit, "ROW_GAP": rowGap,
		"SLAB": biasSlab, "FEW_OUTPUTS": fewOutputs, "FEW_LANES": fewLanes,
		"SORT_TILE": sortTile, "RUN": runLength, "VIEW_SLAB": viewSlab, "TABLE_SLAB": tableSlab,
		"UINT8": int(simd.Uint8), "FLOAT32": int(simd.Float32),
		"ACTIVATIONS": len(kernels.Activations), "LOSSES": len(kernels.Losses), "RULES": len(simd.Rules()),
	}
	for _, rule := range simd.Rules() {
		all[strings.ToUpper(rule.String())] = int(rule)
		all["MOMENTS"] |= rule.Moments() << (2 * rule) // two bits for each rule
	}
	for i, activation := range kernels.Activations {
		all["KEEPS_SUM"] |= int(truth(activation.KeepsSum())) << i // a bit for each activation
	}
	all.number(kernels.Activations)
	all.number(kernels.Losses)
	all.number(kernels.Joins)
	var text strings.Builder
	fmt.Fprintf(&text, "typedef unsigned short BF16;\ntypedef %s T;\n", types[size])
	fmt.Fprintf(&text, "typedef %s Stored;\n%v", types[storedSize], all)
	for _, value := range []any{
		layer{}, entry{}, span{}, sort{}, sparse{}, table{}, coefficients{}, kernels.Shuffle{}, step{},
		score{}, tally{},
		peers{}, argument{}, netLayer{},
	} {
		declareStruct(&text, reflect.TypeOf(value))
	}
	return text.String()
}

// declareNet returns the C of a persistent kernel's layers.
func declareNet(layers []netLayer) string {
	var rows []string
	for _, l := range layers {
		rows = append(rows, strings.ReplaceAll(fmt.Sprint(l), " ", ", "))
	}
	return fmt.Sprintf("__device__ constexpr NetLayer NET[] = {%s};\n", strings.Join(rows, ", "))
}
