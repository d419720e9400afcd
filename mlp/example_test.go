package mlp_test

import (
	"fmt"
	"log"
	"math"

	"github.com/convoy/convoy/mlp"
)

// open loads one of the small models that the command's tests keep.
func open(name string) *mlp.Model {
	model, err := mlp.Load("../cmd/convoy/testdata/" + name)
	if err != nil {
		log.Fatal(err)
	}
	return model
}

func ExampleModel_PredictColumns() {
	model := open("format-2")
	values, err := model.PredictColumns(mlp.Columns{
		"weight":   []float64{5, math.NaN()},
		"distance": []int{500, 120},
		"carrier":  []string{"rail", "air"},
		"price":    []float32{300, 90},
	})
	fmt.Printf("%q %.2f %v\n", model.Classes(), values, err)
	// Output: ["=fast, by air" "slow" "usual"] [0.42 0.34 0.24 0.36 0.41 0.23] <nil>
}

func ExampleModel_PredictLists() {
	model := open("stopped/sparse/finished.safetensors")
	// The LIBSVM rows "3:2.5 7:0.5" and "4:1".
	values, err := model.PredictLists(mlp.Lists{
		Starts:  []int{0, 2, 3},
		Indices: []int{3, 7, 4},
		Values:  []float32{2.5, 0.5, 1},
	})
	fmt.Printf("%v %.2f %v\n", model.Classes(), values, err)
	// Output: [0 1] [0.46 0.54 0.46 0.54] <nil>
}

func ExampleModel_PredictPositions() {
	model := open("stopped/chess/finished.safetensors")
	// The second position is the first with the colours reversed.
	scores, err := model.PredictPositions([]string{"4k3/8/8/8/8/8/8/RRR1K3 w", "rrr1k3/8/8/8/8/8/8/4K3 b"})
	fmt.Println(scores, err)
	// Output: [-4 4] <nil>
}
