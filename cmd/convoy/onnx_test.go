package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/kernels"
)

// bookings is a table with a column of every kind, and times in many spellings.
// Another seed's table also has categories of its own.
func bookings(seed uint64, rows int, dateLayout string) string {
	random := rand.New(rand.NewPCG(seed, 4))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	text := []byte("made,day,opens,stay,hotel,room,floor,paid,guests,longitude,serial,prediction,share,price,kind,left\n")
	for range rows {
		made := time.Unix(-1e8+random.Int64N(2e9), 1e6*random.Int64N(1000))
		made = made.In(time.FixedZone("", 1800*(random.IntN(21)-10)))
		layout := pick(time.RFC3339Nano, time.DateTime, "2006/01/02 15:04", "02.01.2006 3:04 PM", "2006-01", "")
		guests := random.IntN(6)
		text = fmt.Appendf(text, "%s,%s,%s,%s,h%d,%s,%s,%s,%s,%.2f,%d,%d,%.2f,%d,%s,%s\n",
			made.Format(layout), made.Format(dateLayout), made.Format(pick("15:04", time.TimeOnly)),
			pick("1 day 6:05:20", "12 days 00:30:00", "47:10:00"),
			random.IntN(150+int(seed)), pick("Suite", "SUITE", " Twin", "twin", "", fmt.Sprint("Loft", seed)),
			pick("1", "2", "3", ""), pick("true", "false"), pick(fmt.Sprint(guests), fmt.Sprint(guests), "", "-999"),
			-122+random.NormFloat64(), 1e12+random.Int64N(1000), random.IntN(9),
			random.Float64(), 1000*guests+random.IntN(500), pick("=work", "play", "both"), pick("yes", "no"))
	}
	return string(text)
}

// runReadme runs the README's Python in each folder, and writes all that it returns as CSV.
const runReadme = `
import os, sys, numpy
for folder in sys.argv[2:]:
    os.chdir(folder)
    try:
        exec(sys.argv[1])
        pandas.DataFrame(numpy.hstack([o.astype(object) for o in outputs])).to_csv("onnx.csv", index=False)
    except Exception as error:
        open("onnx.csv", "w").write(str(error))
`

func TestONNXRuntimeAgreesWithPredict(t *testing.T) {
	t.Parallel()
	const plain = "--ignore made,day,opens,stay,serial,hotel "
	activations := strings.Join(strings.Fields(strings.Trim(fmt.Sprint(kernels.Activations), "[]")), ",")
	layers := strings.Repeat("9,", len(kernels.Activations)-1) + "9"
	cases := []struct{ flags, dateLayout string }{
		{"--target kind --hidden 130 --bins 5 --folds 3", "1/2/06"},
		{"--target price,share --hidden 12 --bins 4 --ignore hotel --loss huber", "02-01-2006"},
		{"--target left --loss bce --hidden 8,8 --variant-by room --quantise --folds 2 " + plain, time.DateOnly},
		{"--target share --loss sigmoid-mse --precision f64 --hidden none", time.DateOnly},
		{"--target price --loss mse --bins 8 --hidden " + layers + " --activation " + activations + " " + plain, ""},
		{"--target kind --hidden 4 --ignore made,day,opens,stay,paid,guests,longitude,serial,prediction,share,price", ""},
	}
	var folders []string
	for _, c := range cases {
		folder := t.TempDir()
		training := write(t, "a.csv", bookings(1, 900, c.dateLayout))
		trainIn(t, alone, folder, "--steps 30 --lr 0.01 --categorical floor --missing -999 "+c.flags, "--data", training)
		alone.Succeed(t, convoy("export --format onnx --model", folder)...)
		write(t, filepath.Join(folder, "new.csv"), bookings(9, 200, c.dateLayout))
		folders = append(folders, folder)
	}
	wrongTime := t.TempDir()
	alone.Succeed(t, convoy("export --format onnx --model", folders[0], "--out", wrongTime+"/model.onnx")...)
	write(t, filepath.Join(wrongTime, "new.csv"), bookings(9, 5, "2 Jan 2006"))

	code := regexp.MustCompile("(?s)```python\n(.*?)```").FindStringSubmatch(read(mpitest.Root("README.md")))[1]
	code = regexp.MustCompile(`runs/\w+/`).ReplaceAllString(code, "")
	alone.Succeed(t, append([]string{python(t), "-c", runReadme, code, wrongTime}, folders...)...)
	expectText(t, read(wrongTime, "onnx.csv"), `column "day" has a value that is no time`)
	for i, folder := range folders {
		flags := "predict --data " + filepath.Join(folder, "new.csv")
		if strings.Contains(cases[i].flags, "kind") || strings.Contains(cases[i].flags, "left") {
			flags += " --probabilities"
		}
		want := alone.Succeed(t, convoy(flags, "--model", folder)...).Stdout
		expectSamePredictions(t, cases[i].flags, read(folder, "onnx.csv"), want)
	}
}

// expectSamePredictions compares two tables without their headers: labels exactly, and numbers to 1e-4.
func expectSamePredictions(t *testing.T, name, gotText, wantText string) {
	t.Helper()
	if strings.Count(gotText, "\n") != strings.Count(wantText, "\n") || strings.Count(wantText, "\n") < 2 {
		t.Fatalf("%s: the predictions are %.500s, not %.500s", name, gotText, wantText)
	}
	got, want := records(gotText)[1:], records(wantText)[1:]
	hasLabels := strings.Contains(wantText, ",p_")
	for i, row := range want {
		for j, cell := range row {
			same := got[i][j] == strings.TrimPrefix(cell, "'")
			if j > 0 || !hasLabels {
				same = math.Abs(number(got[i][j])-number(cell)) <= 1e-4*max(1, math.Abs(number(cell)))
			}
			if !same || len(got[i]) != len(row) {
				t.Fatalf("%s: row %d is %v, not %v", name, i+1, got[i], row)
			}
		}
	}
}

func TestWhatONNXCannotHoldIsRefused(t *testing.T) {
	t.Parallel()
	rows := write(t, "a.svm", strings.Repeat("1 3:0.5 9:1\n0 2:1\n", 10))
	sparse := trainNew(t, alone, "--steps 1 --sparse --data "+rows).Out
	alone.Run(t, convoy("export --format onnx --model", sparse)...).FailedOnce(t, binary, "--sparse=false")
	alone.Run(t, convoy("export --format onnx --model testdata/format-1 --out", rows)...).
		FailedOnce(t, binary, "exists already")
	alone.Run(t, convoy("export --format pickle --model", sparse)...).FailedOnce(t, binary, "not one of")
}
