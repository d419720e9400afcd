package dataset

import (
	"fmt"
	"slices"
	"testing"
)

func TestFoldsHaveWholeGroups(t *testing.T) {
	o := options(write(t, "a.csv", table("x,patient,y\n", 300, func(i int) string {
		patient := min(i%30, 20) // the last has a third of the rows
		return fmt.Sprintf("%d,p%d,%d.5", patient, patient, i)
	})))
	o.Ignore = []string{"patient"}
	o.Validation = Validation{Folds: 3, Group: "patient"}
	d := mustLoad(t, o)
	expect(t, "folds and rows", []int{len(d.Folds), d.Train.Rows()}, []int{3, 300})
	for _, fold := range d.Folds {
		expect(t, "a fold's rows", []int{fold.Train.Rows(), fold.Validation.Rows()}, []int{200, 100})
		trained := firstColumn(rowsOf(fold.Train))
		for _, patient := range firstColumn(rowsOf(fold.Validation)) {
			if slices.Contains(trained, patient) {
				t.Fatalf("patient %v is on both sides", patient)
			}
		}
	}
}
