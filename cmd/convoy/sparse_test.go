package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/mlp"
)

// sparseRows is LIBSVM with indices up to width, which has long runs of empty rows. Every other row has index 1.
func sparseRows(rows, width int) string {
	random, text := rand.New(rand.NewPCG(1, 2)), fmt.Appendf(nil, "0 %d:1\n", width)
	for i := 1; i < rows; i++ {
		sum, pairs := 0.0, ""
		for index := 1; index < width && i/50%3 != 1; index += 1 + random.IntN(width/3) {
			value := float64(1+random.IntN(99)) / 20
			sum, pairs = sum+value*float64(index%2*2-1), pairs+fmt.Sprint(" ", index, ":", value)
		}
		text = fmt.Appendf(text, "%v%s\n", map[bool]int{true: 1}[sum > 0], pairs)
	}
	return string(text)
}

func TestSparseEqualsDense(t *testing.T) {
	// 183 training rows leave a last batch of 3, in which some ranks have none.
	flags := "--data " + write(t, "a", sparseRows(203, 300)) +
		" --hidden 20,7 --batch 20 --epochs 3 --precision f64 --normalize=false --shuffle=false "
	for more, jobs := range map[string]map[string][]mpitest.Job{
		"": {
			"": {alone, ranks(1), ranks(2), ranks(3), ranks(4), ranks(5), {Ranks: 4, TwoHosts: true}},

			"--aggregate root":             {ranks(3), {Ranks: 3, TwoHosts: true}},
			"--aggregate mpi":              {ranks(2)},
			"--dedicated-root --threads 2": {ranks(3)},
		},
		"--optimizer adamw --weight-decay 0.1,0 --clip 0.1 ": {"": {alone, ranks(3)}},
		"--optimizer sgd --momentum 0.9 --freeze 1 ": {
			"": {withEnv(3, "CONVOY_RANKS_PER_NODE=2", "CONVOY_TRANSPORT=messages")},
		},
		"--optimizer sgd --hidden none ": {"": {ranks(2)}},
	} {
		want := trainNew(t, alone, flags+more+"--sparse=false")
		for how, launches := range jobs {
			for _, job := range launches {
				t.Run(fmt.Sprint(more, how, job.Ranks, job.TwoHosts), func(t *testing.T) {
					got := trainNew(t, job, flags+more+how)
					expectSameRun(t, got, want, 1e-9)
					if !strings.Contains(read(got.Out, modelFile), "LIBSVM") {
						t.Error("the inputs are not sparse")
					}
				})
			}
		}
	}
}

func TestSparseTrafficFollowsTheRowsTouched(t *testing.T) {
	job, flags := withEnv(2, "CONVOY_RANKS_PER_NODE=1"), "--hidden 16 --batch 8 --steps 5 --shuffle=false --data "
	small := trainNew(t, job, flags+write(t, "a", sparseRows(50, 3000)))
	large := trainNew(t, job, flags+write(t, "a", sparseRows(50, 600_000)))
	table := 600_000 * 16 * 4
	if large.BytesSent > 2*small.BytesSent || large.BytesSent > table/100 || small.BytesSent == 0 {
		t.Errorf("%d bytes were sent for the small table, and %d for the large", small.BytesSent, large.BytesSent)
	}
}

func TestSparseRunsResumeAndPredict(t *testing.T) {
	rows := sparseRows(400, 200)
	data := write(t, "a", rows)
	for _, more := range []string{"", "--lazy"} {
		flags := "--hidden 9 --batch 30 --lr 0.02 --precision f64 --patience 99 --data " + data + " " + more
		whole, parts := trainNew(t, ranks(3), flags+" --steps 61"), trainNew(t, ranks(3), flags+" --steps 17")
		expectSameModel(t, whole.Out, trainIn(t, ranks(3), parts.Out, flags+" --steps 61").Out)
		expectSameRun(t, trainNew(t, alone, flags+" --steps 61"), whole, 1e-9)
	}
	s := trainNew(t, ranks(3), "--mode async --epochs 3 --data "+data)
	row := write(t, "b", "0 0:5 3:2.5 7:0.5 999:1\n")
	got := records(alone.Succeed(t, convoy("predict --probabilities --data", row, "--model", s.Out)...).Stdout)
	p := must(must(mlp.Load(s.Out)).Predict(mlp.Row{"3": 2.5, "7": "0.5"}))
	if math.Abs(p.Values[1]-number(got[1][2])) > 1e-6 {
		t.Errorf("the command gives %v, and Go %v", got, p)
	}
	failed := alone.Run(t, convoy("eval --model "+s.Out+" "+parcelFlags(t, 9))...)
	failed.FailedOnce(t, binary, "not in the format", "LIBSVM")
}

// sequences are of very uneven length. The label says whether most tokens are even.
func sequences(rows int) string {
	random, text := rand.New(rand.NewPCG(1, 2)), []byte("Reviews\nlabel | tokens\n")
	for range rows {
		even := random.IntN(2)
		text = append(text, []string{"odd ones |", "even ones |"}[even]...)
		for range 1 + int(math.Pow(200, random.Float64())) {
			text = fmt.Append(text, " ", 2*random.IntN(50)+(1-even+random.IntN(10)/9)%2)
		}
		text = append(text, '\n')
	}
	return string(text)
}

func TestSequencesArePackedByTokens(t *testing.T) {
	flags := "--data " + write(t, "a.txt", sequences(1000)) +
		" --pool mean --hidden 8 --batch-tokens 600 --lr 0.02 --precision f64 "
	s := trainNew(t, ranks(3), flags+"--epochs 4 --schedule cosine")
	perStep := float64(4*s.Packing.Tokens) / float64(s.Steps)
	if s.Samples != 4*900 || s.Epochs != 4 || perStep > 600 || perStep < 500 ||
		s.Packing.Saved < 0.5 || *s.TestAccuracy < 0.9 {
		t.Errorf("%v%v tokens a step", &s, perStep)
	}
	expectSameRun(t, trainNew(t, alone, flags+"--epochs 4 --schedule cosine"), s, 1e-9)
	parts := trainNew(t, alone, flags+"--steps 70")
	expectSameModel(t, trainIn(t, alone, parts.Out, flags+"--epochs 2").Out, trainNew(t, alone, flags+"--epochs 2").Out)

	rows := write(t, "b", "| 2\n|\n| 1000\n")
	got := records(alone.Succeed(t, convoy("predict --probabilities --data", rows, "--model", s.Out)...).Stdout)
	p := must(must(mlp.Load(s.Out)).Predict(mlp.Row{"tokens": []int{2, 2, 2}})) // whose mean is that of one
	gap := math.Abs(p.Values[0] - number(got[1][1]))
	listed := must(must(mlp.Load(s.Out)).PredictLists(mlp.Lists{Starts: []int{0, 0, 3}, Indices: []int{2, 2, 2}}))
	if !slices.Equal(listed[2:], p.Values) {
		t.Errorf("a batch gives %v, and its second row alone %v", listed, p)
	}
	if len(got) != 4 || got[1][0] != "even ones" || gap > 1e-9 || got[2][1] != got[3][1] {
		t.Errorf("the command gives %v, and Go %v", got, p)
	}
}
