package ensemble

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/convoy/convoy/spmd"
)

func TestLayouts(t *testing.T) {
	const none = NoTeam
	for _, c := range []struct {
		Request
		teamOf []int
	}{
		{Request{Members: 5, Ranks: 1}, []int{0}},
		{Request{Members: 5, Ranks: 3}, []int{0, 1, 2}},
		{Request{Members: 2, Ranks: 3}, []int{0, 1, none}},
		{Request{Members: 2, Ranks: 5}, []int{0, 0, 1, 1, none}},
		{Request{Members: 5, Ranks: 3, OneTeam: true}, []int{0, 0, 0}},
		{Request{Members: 5, Ranks: 3, Servers: 1}, []int{0, 0, 0}},
		{Request{Members: 5, Ranks: 6, Servers: 2}, []int{0, 0, 0, 1, 1, 1}},
		{Request{Members: 5, Ranks: 1, GPUs: true}, []int{0}},
		{Request{Members: 2, Ranks: 4, GPUs: true}, []int{none, 0, 1, none}},
		{Request{Members: 2, Ranks: 6, GPUs: true}, []int{0, 0, 0, 1, 1, 1}},
	} {
		l := NewLayout(c.Request)
		for rank, want := range c.teamOf {
			if got := l.TeamOf(rank); got != want {
				t.Errorf("%+v: rank %d is in team %d, not %d", c.Request, rank, got, want)
			}
		}
	}
}

func TestLanes(t *testing.T) {
	for _, c := range []struct {
		ranks, threads, fitting int
		want                    Lanes // of the last rank
	}{
		{1, 1, 9, Lanes{1, 1, 1}},
		{1, 2, 9, Lanes{5, 2, 1}},
		{1, 16, 9, Lanes{5, 5, 3}},
		{1, 16, 2, Lanes{2, 2, 8}},
		{1, 16, 0, Lanes{1, 1, 16}},
		{2, 4, 9, Lanes{2, 2, 1}},
		{10, 4, 9, Lanes{1, 1, 4}},
	} {
		l := NewLayout(Request{Members: 5, Ranks: c.ranks})
		if got := l.LanesOf(c.ranks-1, c.threads, c.fitting); got != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestMembersTakeTurnsAndAreHeardInOrder(t *testing.T) {
	const members, reports = 7, 3
	heard := make([][]int, members)
	spmd.RunGoroutines(2, func(world *spmd.Team) error {
		var computing atomic.Int32
		l := NewLayout(Request{Members: members, Ranks: world.Size()})
		return Job[int]{
			World:  world,
			Layout: l,
			Lanes:  l.LanesOf(world.Rank(), 2, members),
			Train: func(_ context.Context, m *Member[int]) error {
				for i := range reports {
					if computing.Add(1) > 2 {
						t.Error("more members compute than the rank has threads")
					}
					time.Sleep(turnLength)
					computing.Add(-1)
					m.Post(i)
					m.Yield()
				}
				return nil
			},
			Hear: func(member, report int) error {
				heard[member] = append(heard[member], report)
				return nil
			},
		}.Run(t.Context())
	})
	for member, got := range heard {
		if !slices.Equal(got, []int{0, 1, 2}) {
			t.Errorf("member %d reported %v", member, got)
		}
	}
}

func TestAStopOnAnIdleRankReachesAllMembers(t *testing.T) {
	var stopped atomic.Int32
	spmd.RunGoroutines(3, func(world *spmd.Team) error {
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		l := NewLayout(Request{Members: 2, Ranks: world.Size()})
		if l.TeamOf(world.Rank()) == NoTeam {
			stop()
		}
		return Job[int]{
			World:  world,
			Layout: l,
			Lanes:  l.LanesOf(world.Rank(), 1, 1),
			Train: func(ctx context.Context, m *Member[int]) error {
				for ctx.Err() == nil {
					time.Sleep(time.Millisecond)
					m.Yield()
				}
				if ctx.Err() == context.Canceled {
					stopped.Add(1)
				}
				return nil
			},
		}.Run(ctx)
	})
	if stopped.Load() != 2 {
		t.Errorf("%d of 2 members were stopped", stopped.Load())
	}
}
