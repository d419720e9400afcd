package report

import (
	"fmt"
	"slices"
)

// bottleneck explains the quickest launch of the most processes that had cores of their own.
func bottleneck(rows []Row) string {
	fair := slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return r.Oversubscribed })
	if len(fair) == 0 || (len(fair) < len(rows) && fair[len(fair)-1].Ranks == 1) {
		return "Processes outnumber cores in the marked rows, so they take turns: " +
			"use fewer processes, or ask for more cores."
	}
	row := fair[len(fair)-1]
	for _, r := range fair {
		if r.Ranks == row.Ranks && r.SamplesPerSecond > row.SamplesPerSecond {
			row = r
		}
	}
	return fmt.Sprintf("At %s (%s), %s.", processes(row.Ranks), row.Mode, diagnose(row, rows[0].Ranks))
}

func processes(n int) string {
	if n == 1 {
		return "1 process"
	}
	return fmt.Sprintf("%d processes", n)
}

func diagnose(row Row, baseRanks int) string {
	const large = 0.25
	p, s := row.Phases, row.middle
	data := p.Data / row.Seconds
	communication := p.Communication / row.Seconds
	waiting := p.Waiting / row.Seconds
	step, rootWaits := row.Seconds/float64(s.Steps), s.RankPhases[0].Waiting/s.Seconds
	cause := s.Bottleneck(p)
	switch {
	case s.Folds > 1 && row.Ranks < 2*s.Folds:
		return fmt.Sprintf("processes train the %d members side by side, and wait for the last %s of the time: "+
			"a count that divides %[1]d waits least, and --folds 1 times the sharing of steps",
			s.Folds, percent(waiting))
	case row.Ranks > 1 && communication+waiting > large && step < 20e-6:
		return fmt.Sprintf("a step of %.1f µs is too short to share, and communication and waiting take %s of it: "+
			"try a larger --batch, or fewer processes",
			step*1e6, percent(communication+waiting))
	case s.Pushes != nil && rootWaits < large:
		return fmt.Sprintf("rank 0 is busy with pushes %s of the time: "+
			"try more --servers, a larger --batch, or fewer pushes with --push-every or --mode elastic",
			percent(1-rootWaits))
	case s.Pushes != nil && data <= large:
		return fmt.Sprintf("rank 0 waits for the workers %s of the time: try more processes", percent(rootWaits))
	case cause != "":
		return cause
	case row.Ranks == 1 || (communication+waiting <= large && (row.Ranks == baseRanks || row.Efficiency >= 0.7)):
		return fmt.Sprintf("computing takes %s of the time: try more processes, on cores of their own",
			percent(p.Compute/row.Seconds))
	case communication+waiting <= large:
		return fmt.Sprintf("efficiency is %s though little time goes to waiting, "+
			"because each process moves all the weights for fewer samples: "+
			"try a larger --batch, or --threads in place of processes",
			percent(row.Efficiency))
	case communication > waiting && s.Aggregation().ByMPI:
		return fmt.Sprintf("MPI's allreduce takes %s of the time: try --aggregate sharded", percent(communication))
	case communication > waiting || (row.Nodes > 1 && s.Aggregation().Sharded):
		return fmt.Sprintf("sending gradients and waiting for weights take %s of the time: "+
			"try a larger --batch, or --wire bf16 between nodes", percent(communication+waiting))
	case s.DedicatedRoot:
		return fmt.Sprintf("waiting takes %s of the time, with rank 0 idle for %s: try without --dedicated-root",
			percent(waiting), percent(rootWaits))
	}
	return fmt.Sprintf("waiting for other processes takes %s of the time: "+
		"try a larger --batch, and see that no other job shares the cores", percent(waiting))
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }
