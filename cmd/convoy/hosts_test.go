package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/mlp/train"
)

func TestSixtyFourRanksOnEightHosts(t *testing.T) {
	const hosts, steps = 8, 6
	flags := parcelFlags(t, 13_500) + "--hidden 300,300 --batch 2000 --precision f64 --threads 1 "
	flags += fmt.Sprint("--steps ", steps)
	want := trainNew(t, alone, flags)

	counters := t.TempDir()
	countBytes := []string{"sh", "-c", `"$@" && cat /proc/net/dev >"$0/$(hostname).$$"`, counters}
	command := slices.Concat(countBytes, convoy("train --json "+flags, "--out", t.TempDir()))
	got := decode[train.Summary](t, mpitest.Job{Ranks: 64, Hosts: hosts}.Succeed(t, command...).Stdout)
	expectSameRun(t, got, want, 1e-9)
	if got.Nodes != hosts || got.Aggregate != "sharded" || got.RankPhases[63].Compute == 0 {
		t.Errorf("%s on %d nodes: %v", got.Aggregate, got.Nodes, got.RankPhases)
	}

	// A host sends its sum of the other hosts' pieces, and its own piece of the weights to each of them.
	// MPI's start-up adds about half as much again. If each rank sent its gradient, it would be over four times.
	const gradient = 8 * (300*300 + 10*300)
	const expected = steps * 2 * gradient * (hosts - 1) / hosts
	for host := 1; host <= hosts; host++ {
		files := must(filepath.Glob(filepath.Join(counters, fmt.Sprintf("h%d.*", host))))
		sent := must(mpitest.BytesSent(read(files[0])))
		if len(files) != 8 || sent < expected || sent > 2*expected {
			t.Errorf("the %d ranks of host %d sent %d bytes, and %d were expected", len(files), host, sent, expected)
		}
	}
}
