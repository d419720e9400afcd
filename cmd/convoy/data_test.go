package main

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/mlp/train"
)

// tableOf writes a file with a header and a line for each row.
func tableOf(t *testing.T, header string, rows int, row func(i int) string) string {
	t.Helper()
	lines := []string{header}
	for i := range rows {
		lines = append(lines, row(i))
	}
	return write(t, "a.csv", strings.Join(lines, "\n")+"\n")
}

func TestPredictKeepsColumnsAndRows(t *testing.T) {
	s := trainNew(t, alone, parcelFlags(t, 200)+"--target price --ignore speed --steps 2")
	const rows = 200_000 // several chunks
	note := []string{"007", `"a, b"`, "=A1", ""}
	path := tableOf(t, "note,price,carrier,weight,distance", rows, func(i int) string {
		return fmt.Sprintf("%s,%d,ship,5,500", note[i%4], i)
	})
	o := ranks(3).Succeed(t, convoy("predict --keep price,note --data", path, "--model", s.Out)...)
	got := records(o.Stdout)
	if len(got) != 1+rows || !slices.Equal(got[0], []string{"price", "note", "predicted_price"}) {
		t.Fatalf("%d rows under %q", len(got)-1, got[0])
	}
	for i, row := range got[1:] {
		if want := []string{"007", "a, b", "'=A1", ""}[i%4]; row[0] != fmt.Sprint(i) || row[1] != want {
			t.Fatalf("row %d is %q", i, row)
		}
	}
	expectText(t, o.Stderr, "warn:", `column "carrier": 200000 of 200000 values unseen`)
	empty := write(t, "b.csv", "carrier,weight,distance\n")
	if o := ranks(2).Succeed(t, convoy("predict --data", empty, "--model", s.Out)...); o.Stdout != "price\n" {
		t.Errorf("a file with no rows gives %q", o.Stdout)
	}
}

func TestValidationFiguresAreNotLabelledTest(t *testing.T) {
	test := write(t, "test.csv", parcels(30)+"30,1,1,air,1,unheard of\n")
	flags := parcelFlags(t, 200) + "--epochs 2 --val-last 0.25 "
	s := trainNew(t, ranks(2), flags+"--test", test)
	scored := decode[train.Metrics](t, alone.Succeed(t, convoy("eval --json --data", test, "--model", s.Out)...).Stdout)
	right := 31 * *s.TestAccuracy
	if s.ValSamples != 50 || s.TestSamples != 31 || *s.TestAccuracy != *scored.TestAccuracy ||
		math.Abs(right-math.Round(right)) > 1e-9 {
		t.Fatal(&s)
	}
	expectText(t, s.String(), "validation loss", "(50 rows), test loss")
	metrics := records(read(s.Out, "metrics.csv"))
	cell := func(name string) string { return metrics[2][slices.Index(metrics[0], name)] }
	if cell("test_loss") != "" || number(cell("val_loss")) != *s.ValLoss {
		t.Errorf("metrics.csv has %q", metrics)
	}
	other := convoy("train "+flags+"--test", test, "--val-last", "0.5", "--out", s.Out)
	alone.Run(t, other...).FailedOnce(t, binary, "of a different run")
	alone.Run(t, convoy("train "+flags+"--val", test)...).FailedOnce(t, binary, "--val gives the validation rows")
}

func TestPatienceIsNotCutShort(t *testing.T) {
	flags := parcelFlags(t, 200) + "--target price --ignore speed --patience 12 "
	if s := trainNew(t, alone, flags); s.Epochs <= 10 || s.Epochs != s.BestEpoch+12 {
		t.Error(&s)
	}
	o := alone.Succeed(t, convoy("train "+flags+"--schedule cosine --out", filepath.Join(t.TempDir(), "out"))...)
	expectText(t, o.Stderr, "10 epochs ended the run before --patience")
}

func TestInitBindsColumnsByName(t *testing.T) {
	row := func(format string) func(int) string {
		return func(i int) string { return fmt.Sprintf(format, i%17, i%5, i%17 > 2*(i%5)) }
	}
	ab, ba := tableOf(t, "a,b,y", 200, row("%d,%d,%t")), tableOf(t, "b,a,y", 200, row("%[2]d,%[1]d,%[3]t"))
	first := trainNew(t, alone, "--hidden 4,4 --data", ab)
	flags := "--loss bce --reinit 2 --freeze 0 --init " + first.Out + " --data"
	expectClose(t, weightsIn(trainNew(t, alone, flags, ba).Out, modelFile),
		weightsIn(trainNew(t, alone, flags, ab).Out, modelFile), 0)
	alone.Run(t, convoy("train --ignore b --data", ab, "--init", first.Out)...).FailedOnce(t, binary,
		`--ignore names "b"`)
}

func TestAConstantColumnComesAliveAfterInit(t *testing.T) {
	promotions := func(kinds int) string {
		return tableOf(t, "promo,x,y", 200, func(i int) string {
			return fmt.Sprint(i%kinds, ",", i%9, ",", 1.5*float64(i%9)+50*float64(i%kinds))
		})
	}
	first, varied := trainNew(t, alone, "--folds 1 --data", promotions(1)), promotions(2)
	if s := trainNew(t, ranks(2), "--epochs 300 --data", varied, "--init", first.Out); *s.ValRMSE > 0.5 {
		t.Error(&s)
	}
	untrained := trainNew(t, alone, "--lr 0 --steps 1 --data", varied, "--init", first.Out)
	predict := func(s train.Summary) string {
		return alone.Succeed(t, convoy("predict --data", varied, "--model", s.Out)...).Stdout
	}
	if predict(untrained) != predict(first) {
		t.Error("the column has an effect before it is trained")
	}
}
