package data

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/kernels"
)

func aFifth(bool) float64 { return 0.2 }

// heldRows returns the numbers of the rows that are held out.
func heldRows(d *Dataset) []int {
	rows, order := make([]int, d.Validation.Rows()), d.Validation.InOrder()
	order.Rows(rows, 0)
	return rows
}

func TestWholeGroupsAreHeldOut(t *testing.T) {
	o := options(write(t, "a.csv", table("x,patient,y\n0,p0,\n", 500, func(i int) string {
		return fmt.Sprintf("%d,12345678901234567%02d,%d.5", i%50, i%50, i)
	})))
	o.Ignore = []string{"patient"}
	o.Validation = Validation{Share: aFifth, Group: "patient"}
	d := mustLoad(t, o)
	expect(t, "held rows", d.Validation.Rows(), 100)
	for _, patient := range firstColumn(rowsOf(d.Validation)) {
		if slices.Contains(firstColumn(rowsOf(d.Train)), patient) {
			t.Fatalf("patient %v is on both sides", patient)
		}
	}
}

func TestTheLastRowsOrAFileValidate(t *testing.T) {
	o := options(write(t, "a.csv", table("x,y\n", 10, func(i int) string { return fmt.Sprintf("%d,%d.5", i, i) })))
	o.Validation = Validation{Share: aFifth, Last: true}
	d := mustLoad(t, o)
	expect(t, "the last rows", []any{heldRows(d), d.Schema.Inputs[0].Mean}, []any{[]int{8, 9}, 3.5})
	o.Validation = Validation{Share: aFifth, Path: write(t, "b.csv", "y,x\n0.5,7\n")}
	d = mustLoad(t, o)
	expect(t, "a file", []any{d.Train.Rows(), rowsOf(d.Validation)}, []any{10, [][]float64{{7, 0.5}}})
}

func TestWholeGamesAreHeldOut(t *testing.T) {
	const length = 30
	o := chessOptions(t, table("", 100*length, func(i int) string {
		pawns := 8 - i%length/4
		return fmt.Sprintf("k7/%s/8/8/8/8/8/K7 w,%d", strings.Repeat("p", pawns)+strings.Repeat("1", 8-pawns), i)
	}))
	o.Validation.Share = aFifth
	byGame := map[int]int{}
	for _, row := range heldRows(mustLoad(t, o)) {
		byGame[row/length]++
	}
	expect(t, "games", len(byGame), 20)
	for game, rows := range byGame {
		expect(t, fmt.Sprint("rows of game ", game), rows, length)
	}
	o.LegacyRules = true
	expect(t, "by the first rules", heldRows(mustLoad(t, o))[1]/5, 1)
}

func TestAModelsInputsBindByName(t *testing.T) {
	first := loadText(t, "a,b,k,y\n1,red,0,no\n3,blue,0,yes\n").Schema
	tuning := func(content string) *Options {
		o := options(write(t, "b.csv", content))
		o.Schema = first
		return o
	}
	o := tuning("y,k,extra,b,a,z\nno,0,1,red,5,0.5\nyes,0,1,red,7,2.5\n")
	o.NewTargets = true
	o.Loss = kernels.BinaryCrossEntropy
	d := mustLoad(t, o)
	expect(t, "rows", rowsOf(d.Train), [][]float64{{5, 0, 1, 0, 0}, {7, 0, 1, 0, 1}})
	expect(t, "the scaling", []any{d.Schema.Inputs[0].Centre, d.Schema.Loss}, []any{2.0, o.Loss})
	o.Loss = ""
	o.Targets = []string{"z"}
	expect(t, "another target", namesOf(mustLoad(t, o).Schema), []string{"a", "b", "k", "z"})

	o = tuning("a,b,k,y\n1,red,0,no\n3,blue,4,yes\n")
	d = mustLoad(t, o)
	expect(t, "a column that comes alive", []any{d.Revived, d.Schema.Inputs[2].Scale}, []any{[]int{3}, 0.5})
	expect(t, "the first model's", first.Inputs[2].Scale, 0.0)

	for phrase, change := range map[string]func(*Options){
		`--ignore names "k"`:      func(o *Options) { o.Ignore = []string{"k"} },
		`--categorical names "a"`: func(o *Options) { o.Categorical = []string{"a"} },
		`no column "typo"`:        func(o *Options) { o.Ignore = []string{"typo"} },
		"--normalize is false":    func(o *Options) { o.Normalize = false },
		`"a"`:                     func(o *Options) { o.Targets = []string{"a"} },
	} {
		for _, newTargets := range []bool{false, true} {
			changed := *o
			changed.NewTargets = newTargets
			change(&changed)
			_, err := Load(Alone{}, &changed)
			expectError(t, err, phrase)
		}
	}
}
