package main

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
)

func TestHelpOnHelpIsTheOverview(t *testing.T) {
	for _, flags := range []string{"help help", "help --help", "-h -h"} {
		if o := alone.Run(t, convoy(flags)...); o.Status != 0 || o.Stdout != overview() {
			t.Fatalf("%s: %.200s", flags, o)
		}
	}
}

func TestEmptyValuesAreRefused(t *testing.T) {
	for name := range strings.FieldsSeq("hidden freeze optimizer schedule mode device arch wire pool features accumulator variant-by") {
		if _, err := parse(newFlags(), []string{"train", "--" + name, ""}); err == nil || !strings.Contains(err.Error(), "empty") {
			t.Errorf("an empty --%s gives the error %v", name, err)
		}
	}
	if _, err := parse(newFlags(), []string{"train", "--hidden", "none"}); err != nil {
		t.Error(err)
	}
}

func TestEvalNeedsData(t *testing.T) {
	s := trainNew(t, alone, "--data", write(t, "a.csv", "x,y\n"+strings.Repeat("1,0.5\n2,1.5\n", 20)))
	alone.Run(t, convoy("eval --model", s.Out)...).FailedOnce(t, binary, "needs --data")
}

func TestMoreThreadsThanCoresGetOneWarning(t *testing.T) {
	const warning = "its threads take turns"
	out := t.TempDir()
	data := parcelFlags(t, 100)
	for _, command := range [][]string{convoy("train "+data, "--out", out), convoy("predict "+data, "--model", out)} {
		if o := ranks(2).Succeed(t, command...); strings.Contains(o.Stderr, warning) {
			t.Errorf("the default gets a warning: %v", o)
		}
		threads := strconv.Itoa(runtime.NumCPU() + 1)
		o := ranks(2).Succeed(t, append(command, "--threads", threads)...)
		expectText(t, o.Stderr, "--threads is "+threads, "rank 0's share")
		if strings.Count(o.Stderr, warning) != 1 {
			t.Error(o)
		}
	}
}
