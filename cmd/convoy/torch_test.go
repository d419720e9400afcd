package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/mpitest"
)

// census is a table as survey files are: with spaces after the commas, gaps, mixed spellings, dates and a constant.
// Another seed's table also has a category of its own.
func census(seed uint64, rows int) string {
	random := rand.New(rand.NewPCG(seed, 2))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	var text []byte
	for range rows {
		age := 18 + random.IntN(50)
		text = fmt.Appendf(text, "%s, %s, %s, %s, %02d/%02d/2021, 2020-03-%02d 08:%02d:00, %s, 0.3, %d, %s\n",
			pick(fmt.Sprint(age), fmt.Sprint(age), "?", "NA", "", "-999"),
			pick("Private", "PRIVATE", "State-gov", "?", fmt.Sprint("Firm", seed)),
			pick("a", "A", "b"),
			pick("3.1", "3.10", "7", "7.0", "007"),
			1+random.IntN(28), 1+random.IntN(12),
			1+random.IntN(28), random.IntN(60),
			pick("47:10:00", "1 day 6:05:20", "13:05", "02.01.1970 08.43", "1970-01-02 08:43:51 +0100 CET"),
			100*age+random.IntN(50),
			pick("<=50K", ">50K"))
	}
	return string(text)
}

func TestThePyTorchFileAgreesWithPredict(t *testing.T) {
	const header = "age, work, grade, version, born, seen, spent, share, pay, band\n"
	for name, c := range map[string]struct{ header, trainFlags, predictFlags string }{
		"classes": {"", "", "--probabilities"},
		"sigmoid": {header, "--loss bce --folds 3 --activation gelu", "--probabilities"},
		"numbers": {header, "--target pay --missing ?,-999 --precision f64", ""},
		"bins":    {header, "--target pay --missing ?,-999 --hidden 8 --bins 5", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			training := write(t, "a.csv", c.header+census(1, 300))
			s := trainNew(t, alone, "--categorical 4 --data "+training+" "+c.trainFlags)
			rows := write(t, "b.csv", c.header+census(2, 100))
			predict := convoy("predict "+c.predictFlags, "--data", rows, "--model", s.Out)
			want := records(alone.Succeed(t, predict...).Stdout)
			script := mpitest.Root("docs/torch_predict.py")
			got := records(alone.Succeed(t, python(t), script, filepath.Join(s.Out, modelFile), rows).Stdout)
			if len(got) != 101 || len(want) != 101 || len(got[0]) != len(want[0]) {
				t.Fatalf("PyTorch gives %v, and predict gives %v", got, want)
			}
			for i := 1; i < len(want); i++ {
				for j, cell := range want[i] {
					isLabel := j == 0 && len(want[i]) > 1
					if got[i][j] != cell && (isLabel || math.Abs(number(got[i][j])/number(cell)-1) > 1e-4) {
						t.Fatalf("row %d is %v in PyTorch, and %v in predict", i, got[i], want[i])
					}
				}
			}
		})
	}
}

func TestTheManualsPyTorchExampleRuns(t *testing.T) {
	t.Parallel()
	s := trainNew(t, alone, parcelFlags(t, 200)+"--target price --ignore speed")
	row := write(t, "new.csv", "weight,distance,carrier\n5,,rail\n")
	want := number(records(alone.Succeed(t, convoy("predict --data", row, "--model", s.Out)...).Stdout)[1][0])
	code := regexp.MustCompile("(?s)```python\n(.*?)```").FindStringSubmatch(read(mpitest.Root("docs/models.md")))[1]
	code = strings.ReplaceAll(code, "runs/parcels", s.Out)
	printed := mpitest.Job{Dir: mpitest.Root("docs")}.Succeed(t, python(t), "-B", "-c", code).Stdout
	if got := number(strings.Trim(printed, "None []\n")); math.Abs(got-want) > 1e-3 {
		t.Errorf("the example gives %v, and predict gives %v", got, want)
	}
}
