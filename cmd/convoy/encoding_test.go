package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/convoy/convoy/mlp"
)

// sales is a table whose target depends on a time's hour, on a gap, on a number and on one of some shops.
func sales(seed uint64, rows, shops int) string {
	random := rand.New(rand.NewPCG(seed, 3))
	text := []byte("when,shop,size,area,rebate,takings\n")
	for range rows {
		when := time.Unix(1.7e9+random.Int64N(3e6)/128*128, 0).UTC() // which a float32 holds
		shop, area := random.IntN(shops), random.IntN(100)
		takings, rebate := float64(shop%7)+float64(area)/20+2*math.Sin(float64(when.Hour())*math.Pi/12), "1"
		if random.IntN(4) == 0 {
			takings, rebate = takings+3, ""
		}
		text = fmt.Appendf(text, "%s,s%d,%c,%d,%s,%.3f\n",
			when.Format(time.DateTime), shop, 'a'+random.IntN(3), area, rebate, takings)
	}
	return string(text)
}

func predictions(t *testing.T, model, rows string) (values []float64) {
	t.Helper()
	for _, record := range records(alone.Succeed(t, convoy("predict --data", rows, "--model", model)...).Stdout)[1:] {
		values = append(values, number(record[0]))
	}
	return values
}

func TestEncodedInputsAreLearntAndPredictedAlikeByPrograms(t *testing.T) {
	for _, shops := range []int{20, 150} {
		t.Run(fmt.Sprint(shops, " shops"), func(t *testing.T) {
			t.Parallel()
			data := write(t, "a.csv", sales(1, 2000, shops))
			s := trainNew(t, alone, "--hidden 16 --bins 6 --lr 0.01 --epochs 8 --data "+data)
			if *s.TestRMSE > 0.5 { // without any one of the effects it is over 1.2
				t.Errorf("the RMSE is %v", *s.TestRMSE)
			}
			rows := sales(2, 30, shops+5)
			want := predictions(t, s.Out, write(t, "b.csv", rows))
			model := must(mlp.Load(s.Out))
			var matrix []float32
			table := records(rows)
			for i, record := range table[1:] {
				row := mlp.Row{}
				for j, name := range table[0] {
					row[name] = record[j]
				}
				if got := must(model.Predict(row)).Values[0]; math.Abs(got-want[i]) > 1e-4 {
					t.Errorf("Predict gives %v for %v, and predict gives %v", got, record, want[i])
				}
				matrix = append(matrix, matrixRow(model.Inputs(), row)...)
			}
			near := func(a, b float64) bool { return math.Abs(a-b) < 1e-4 }
			if got := must(model.PredictMatrix(matrix)); !slices.EqualFunc(got, want, near) {
				t.Errorf("PredictMatrix gives %v, and predict gives %v", got, want)
			}

			typo := table[0][0] + ",shop,size,area,rebate\n" + table[1][0] + ",s1,a,%d,1\n"
			usual := predictions(t, s.Out, write(t, "c.csv", fmt.Sprintf(typo, 99)))
			if got := predictions(t, s.Out, write(t, "d.csv", fmt.Sprintf(typo, 99000))); got[0] != usual[0] {
				t.Errorf("a typo gives %v, and the largest area %v", got, usual)
			}
		})
	}
}

func matrixRow(inputs []string, row mlp.Row) (values []float32) {
	for _, input := range inputs {
		name, category, isCategory := strings.Cut(input, "=")
		word, x := row[name].(string), 0.0
		switch {
		case isCategory && word == category:
			x = 1
		case isCategory:
		case word == "":
			x = math.NaN()
		case name == "when":
			x = float64(must(time.Parse(time.DateTime, word)).Unix())
		default:
			x = number(word)
		}
		values = append(values, float32(x))
	}
	return values
}

func TestAnEmbeddingTrainsAlikeOnAnyRanksAndIsTuned(t *testing.T) {
	t.Parallel()
	data := "--precision f64 --data " + write(t, "a.csv", sales(1, 600, 120))
	flags := data + " --hidden 6,4 --bins 5 --variant-by size --dropout 0.1 --aggregate sharded --epochs "
	whole := trainNew(t, alone, flags+"2")
	resumed := trainNew(t, alone, flags+"1")
	trainIn(t, ranks(3), resumed.Out, flags+"2")
	expectClose(t, weightsIn(resumed.Out, modelFile), weightsIn(whole.Out, modelFile), 1e-9)

	first := trainNew(t, alone, data+" --hidden 6,4 --bins 5 --epochs 2")
	for _, flags := range []string{"", " --lora-rank 2"} {
		tuned := trainNew(t, alone, data+" --epochs 3 --lr 0.01 --init "+first.Out+flags)
		if !slices.Equal(tuned.Widths, first.Widths) || *tuned.TestRMSE >= *first.TestRMSE {
			t.Errorf("with%s, %v goes to %v", flags, &first, &tuned)
		}
	}
}
