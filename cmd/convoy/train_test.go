package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/optim"
	"github.com/convoy/convoy/mlp/train"
)

// cpuAggregates are the strategies that need no GPU.
var cpuAggregates = slices.DeleteFunc(slices.Clone(train.Aggregates), func(name string) bool { return name == "nccl" })

func TestWeightsMatchPyTorch(t *testing.T) {
	optimizers := []string{"sgd --lr 0.05", "adam --lr 0.003 --weight-decay 0.001"}
	for _, name := range optim.Names {
		moments := "--betas 0.8,0.95"
		if name == "sgd" {
			moments = "--momentum 0.9"
		}
		optimizers = append(optimizers, name+" --lr 0.003 --weight-decay 0.1 "+moments)
	}
	activations := append(slices.Clone(kernels.Activations), "relu,tanh", "silu,crelu", "sigmoid,gelu", "relu")
	extras := []string{
		"", "--clip 0.1", "--schedule cosine --warmup 7", "--precision f64", "--freeze 1 --clip 0.2 --precision f64",
		"--stored F16", "--stored BF16",
	}
	regularisers := []string{"", "--dropout 0.2", "--average 0.99", "--dropout 0.4 --average 0.8"}
	var cases []string
	for i := range max(3*len(kernels.Losses), len(optimizers), len(activations)) {
		optimizer := optimizers[i%len(optimizers)]
		if strings.HasPrefix(optimizer, "lion") { // in float32, a sign near zero could fall either way
			optimizer += " --precision f64"
		}
		loss, weights := kernels.Losses[i%len(kernels.Losses)], ""
		if i/len(kernels.Losses) > 0 && loss == kernels.CrossEntropy {
			weights = " --class-weight balanced"
		}
		if i/len(kernels.Losses) == 1 {
			weights += " --weight 1"
		}
		cases = append(cases, fmt.Sprintf(
			"--steps 50 --batch 32 --hidden 140,9 --loss %s --optimizer %s --activation %s %s %s",
			loss, optimizer+weights,
			activations[i%len(activations)], regularisers[i%len(regularisers)], extras[i%len(extras)]))
	}
	folder := t.TempDir()
	alone.Succeed(t, append([]string{python(t), mpitest.Root("scripts/peers/reference.py"), folder}, cases...)...)
	for i, flags := range cases {
		t.Run(flags, func(t *testing.T) {
			stem, tolerance := filepath.Join(folder, fmt.Sprint(i)), 1e-4
			if strings.Contains(flags, "f64") {
				tolerance = 1e-10
			}
			flags, _, _ := strings.Cut(flags, "--stored")
			s := trainNew(t, ranks(i%3), flags+" --shuffle=false --normalize=false --val-split 0 --aggregate root",
				"--data", stem+".npz", "--init", stem+"-init.safetensors")
			expectClose(t, weightsIn(s.Out, modelFile), weightsIn(stem+"-trained.safetensors"), tolerance)
		})
	}
}

func TestAllLaunchesAgree(t *testing.T) {
	// 189 training rows leave a last batch of 5, in which some ranks have none.
	flags := parcelFlags(t, 210) + "--hidden 150,40 --batch 92 --epochs 4 --precision f64 "
	for _, more := range []string{"", "--clip 0.05 --freeze 1 --dropout 0.2 --average 0.97"} {
		want := trainNew(t, alone, flags+more)
		check := func(job mpitest.Job, how string) {
			t.Run(fmt.Sprint(job.Ranks, job.TwoHosts, job.Env, how, more), func(t *testing.T) {
				got := trainNew(t, job, flags+more+" "+how)
				expectClose(t, weightsIn(got.Out, modelFile), weightsIn(want.Out, modelFile), 1e-10)
				gap := math.Abs(got.Loss-want.Loss) + math.Abs(*got.TestLoss-*want.TestLoss)
				if got.TestSamples != 21 || got.Samples != 4*189 || got.Ranks != job.Ranks || gap > 1e-10 {
					t.Errorf("got %v, want %v", &got, &want)
				}
			})
		}
		for _, mode := range cpuAggregates {
			counts := []int{1, 2, 3, 4, 7}
			if more != "" {
				counts = []int{3}
			}
			for _, n := range counts {
				check(ranks(n), "--aggregate "+mode)
			}
			check(ranks(3), "--dedicated-root --threads 2 --aggregate "+mode)
			check(mpitest.Job{Ranks: 4, TwoHosts: true}, "--aggregate "+mode)
		}
		check(withEnv(3, "CONVOY_RANKS_PER_NODE=1", "CONVOY_TRANSPORT=messages"), "--aggregate root")
	}
}

func TestOnlyAStepThatRepaysItIsShared(t *testing.T) {
	cases := map[string]bool{"--batch 2": false, "--batch 2 --aggregate root": true, "--batch 4000": true}
	for flags, shared := range cases {
		if s := trainNew(t, ranks(2), "--steps 20 "+flags); s.RankPhases[1].Compute > 0 != shared {
			t.Errorf("%s: %v", flags, s.RankPhases)
		}
	}
}

func TestRanksThatExchangeActivationsAgree(t *testing.T) {
	mpitest.Need(t, "two cores", runtime.NumCPU() > 1)
	flags := parcelFlags(t, 210) + "--hidden 300,270 --batch 23 --patience 99 --freeze 2 " +
		"--dropout 0.2 --average 0.97 --precision f64 --threads 1 --steps "
	got := trainNew(t, ranks(2), flags+"120")
	expectSameRun(t, got, trainNew(t, alone, flags+"120"), 1e-10)
	if got.Aggregate != "activations" {
		t.Error(got.Aggregate)
	}
	expectSameModel(t, trainIn(t, ranks(2), trainNew(t, ranks(2), flags+"11").Out, flags+"120").Out, got.Out)
	overflowing := convoy("train --hidden 900,900 --threads 1 "+overflowFlags(t), "--out", t.TempDir())
	ranks(2).Run(t, overflowing...).FailedOnce(t, binary, "at step 4", "last-good")
}

func TestBF16BetweenNodesRoundsALittle(t *testing.T) {
	job := mpitest.Job{Ranks: 2, Env: []string{"CONVOY_RANKS_PER_NODE=1"}}
	flags := parcelFlags(t, 300) + "--optimizer sgd --epochs 3 --aggregate root "
	exact, rounded := trainNew(t, job, flags), trainNew(t, job, flags+"--wire bf16")
	expectClose(t, weightsIn(rounded.Out, modelFile), weightsIn(exact.Out, modelFile), 1e-3)
	if read(rounded.Out, modelFile) == read(exact.Out, modelFile) {
		t.Error("nothing was rounded")
	}
}

func TestARerunGivesTheSameBytes(t *testing.T) {
	flags := parcelFlags(t, 2000) + "--hidden 200,30 --batch 200 --epochs 5 --aggregate "
	for _, mode := range cpuAggregates {
		expectSameModel(t, trainNew(t, ranks(4), flags+mode).Out, trainNew(t, ranks(4), flags+mode).Out)
	}
}

func TestThreeRowsTrainOnFourRanks(t *testing.T) {
	rows := write(t, "a.csv", "x,y\n1,0.5\n2,1.5\n3,2.5\n")
	s := trainNew(t, ranks(4), "--aggregate sharded --epochs 200 --data", rows)
	if s.Samples != 600 || s.Loss > 0.01 {
		t.Error(&s)
	}
}

func TestTheSineSet(t *testing.T) {
	folder := t.TempDir()
	o := mpitest.Job{Dir: folder}.Succeed(t, convoy("train --json")...)
	s := decode[train.Summary](t, o.Stdout)
	saved := decode[train.Summary](t, read(folder, s.Out, "summary.json"))
	if s.Loss > 0.005 || *s.TestLoss > 0.005 || saved.Loss != s.Loss {
		t.Error(o)
	}
	command := convoy("train --dedicated-root --optimizer sgd --lr 1e-4 --batch 3 --precision f64")
	o = mpitest.Job{Ranks: 4, Dir: folder}.Succeed(t, command...)
	report := regexp.MustCompile(`(?s)Training took [\d.]+ seconds for 4 processes\.\n.* 1000000 samples`)
	if !report.MatchString(o.Stderr) || strings.Contains(o.Stderr, "\033") {
		t.Error(o)
	}
}

func fashionFolder(t *testing.T) string {
	t.Helper()
	const folder = "/usr/share/datasets/fashion-mnist"
	mpitest.Need(t, "Fashion-MNIST (scripts/install fashion)", exists(folder))
	return folder
}

func TestFashionMNIST(t *testing.T) {
	folder := fashionFolder(t)
	s := trainNew(t, ranks(2), "--hidden 256,128 --optimizer adam --batch 128 --epochs 10 --data", folder)
	o := ranks(3).Succeed(t, convoy("eval --json --data", folder, "--model", s.Out)...)
	scored := decode[train.Metrics](t, o.Stdout)
	if *s.TestAccuracy < 0.872 || s.TestSamples != 10000 || *scored.TestAccuracy != *s.TestAccuracy {
		t.Errorf("%v; eval gives %s", &s, train.DescribeMetrics(scored))
	}
}

func TestMistakesGetOneMessage(t *testing.T) {
	table := parcels(500)
	good := write(t, "good.csv", table)
	for _, c := range []struct {
		flags, phrase string
		status        int
	}{
		{"trian", `no command "trian"`, 2},
		{"train --epoch 3", "unknown flag: --epoch", 2},
		{"train --batch 0", "--batch is 0", 2},
		{"train --hidden 8,x", `"x" is not a whole number`, 2},
		{"train --optimizer adagrad", "not one of [sgd adam adamw lion]", 2},
		{"train --push-every 2", "--push-every is for --mode async, not sync", 2},
		{"train --data=", "--data is empty", 2},
		{"predict --data " + good, "needs --model", 2},
		{"train --data absent.csv", "absent.csv: no such file", 1},
		{"train --data " + write(t, "cut.csv", table+"7,1.5"), "cut.csv, line 502", 1},
		{"train --hidden 60000,60000 --memory-limit 1GiB", "but there is 1.0 GiB", 1},
		{"train --init " + good, "not a safetensors file", 1},
		{"train --optimizer sgd --lr 1e6 --target price --data " + good, "diverged at step", 1},
	} {
		for _, n := range []int{0, 3} {
			t.Run(fmt.Sprint(c.phrase, n), func(t *testing.T) {
				t.Parallel()
				o := mpitest.Job{Ranks: n, Dir: t.TempDir()}.Run(t, convoy(c.flags)...)
				o.FailedOnce(t, binary, c.phrase)
				if o.Status != c.status {
					t.Errorf("want status %d, got %v", c.status, o)
				}
			})
		}
	}
}

func overflowFlags(t *testing.T) string {
	t.Helper()
	rows := slices.Repeat([]string{"1,0.5", "2,1.5"}, 200)
	rows[3*64+60] = "1e30,1" // the last rank's, in step 4
	path := write(t, "a.csv", "x,y\n"+strings.Join(rows, "\n"))
	return "--shuffle=false --normalize=false --val-split 0 --data " + path + " "
}

func TestOneOverflowingRowStopsTheRunAndKeepsTheWeights(t *testing.T) {
	flags := overflowFlags(t) + "--aggregate "
	for _, mode := range cpuAggregates {
		out := t.TempDir()
		failed := ranks(3).Run(t, convoy("train "+flags+mode, "--out", out)...)
		failed.FailedOnce(t, binary, "at step 4", "on rank 2", "last-good.safetensors")
		before := trainNew(t, ranks(3), flags+mode+" --steps 3")
		if read(out, "last-good.safetensors") != read(before.Out, modelFile) || exists(out, modelFile) {
			t.Errorf("%s: the folder does not hold just the weights after step 3", mode)
		}
	}
}

func TestRanksThatDifferAreRefused(t *testing.T) {
	pair := func(first, second []string) mpitest.Outcome {
		job := mpitest.Job{Ranks: 1, Dir: t.TempDir(), Env: []string{"CONVOY_RANKS_PER_NODE=1"}}
		return job.Run(t, slices.Concat(first, []string{":", "-np", "1"}, second)...)
	}
	failed := pair(convoy("train --lr 0.1"), convoy("train --lr 0.2"))
	failed.FailedOnce(t, binary, "--lr is 0.1 on rank 0, but 0.2 on rank 1")

	within := func(content string) []string {
		folder := t.TempDir()
		if content != "" {
			write(t, filepath.Join(folder, "a.csv"), content)
		}
		return append([]string{"env", "-C", folder}, convoy("train --data a.csv")...)
	}
	pair(within(parcels(50)), within(parcels(51))).FailedOnce(t, binary, "the data's checksum", "on rank 1")
	pair(within(parcels(50)), within("")).FailedOnce(t, binary, "rank 1: a.csv: no such file")
}

func TestEarlyStoppingKeepsTheBestModel(t *testing.T) {
	flags := parcelFlags(t, 60) + "--target id --val-split 0.5 --lr 0.01 " // noise, which can only be overfitted
	s := trainNew(t, ranks(2), flags+"--epochs 500 --patience 5")
	if s.Epochs != s.BestEpoch+5 || strings.Count(read(s.Out, "metrics.csv"), "\n") != 1+s.Epochs {
		t.Fatal(&s)
	}
	best := trainNew(t, ranks(2), flags+fmt.Sprint("--epochs ", s.BestEpoch))
	expectSameModel(t, s.Out, best.Out)
	if *s.TestLoss != *best.TestLoss {
		t.Errorf("the test loss is %v, and the best model's is %v", *s.TestLoss, *best.TestLoss)
	}
	trainIn(t, ranks(2), best.Out+"/resumed", flags+fmt.Sprint("--patience 5 --epochs ", s.BestEpoch+2))
	expectSameModel(t, s.Out, trainIn(t, ranks(2), best.Out+"/resumed", flags+"--patience 5 --epochs 500").Out)
	expectText(t, read(s.Out, "loss.html"), "<svg", "held out")
}

func TestATerminalGetsABar(t *testing.T) {
	mpitest.Need(t, "script", exists("/usr/bin/script"))
	line := "mpirun -np 2 " + strings.Join(convoy("train --hidden 64,64 --epochs 5"), " ")
	o := mpitest.Job{Dir: t.TempDir(), Env: []string{"TERM=xterm"}}.Succeed(t, "script", "-qec", line, os.DevNull)
	expectText(t, o.Stdout, "[=", "samples/s", "left", eraseLine, "Training took")
}
