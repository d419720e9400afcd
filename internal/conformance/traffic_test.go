package conformance

import (
	"fmt"
	"os"
	"testing"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/spmd"
)

// stepCalls are the collectives of training's steps and sync points. Each returns one round's work on a team.
var stepCalls = []struct {
	name    string
	prepare func(t *spmd.Team) func()
}{
	{"Barrier", func(t *spmd.Team) func() { return t.Barrier }},
	{"Allreduce", func(t *spmd.Team) func() { return func() { collectives.AllreduceValue(t, 1, spmd.Sum) } }},
	{"Broadcast", func(t *spmd.Team) func() { return func() { collectives.BroadcastValue(t, 1, 0) } }},
	{"slots on rank 0", func(t *spmd.Team) func() { return slotRound(t, collectives.SlotOptions{}) }},
	{"sharded slots", func(t *spmd.Team) func() {
		return slotRound(t, collectives.SlotOptions{Sharded: true, ByNode: true})
	}},
}

// silent is a contributor whose values are all zero.
type silent struct{ slots *collectives.Slots[float32] }

func (silent) Produce(dst []float32, _, _ int)                 { clear(dst) }
func (s silent) Consume(piece, _, _ int, _ [][]float32, _ int) { s.slots.Publish(piece) }

func slotRound(t *spmd.Team, options collectives.SlotOptions) func() {
	slots := collectives.NewSlots[float32](t, []int{0, 256, 512, 768, 1024}, options)
	return func() {
		slots.Round(1, silent{slots})
		slots.Await(1024)
	}
}

func hostsBytes(t *spmd.Team) int {
	t.Barrier()
	devices, _ := os.ReadFile("/proc/net/dev") // without it, BytesSent fails
	bytes, err := mpitest.BytesSent(string(devices))
	if err != nil {
		t.Fail(err)
	}
	return bytes
}

// trafficFollowsNodes compares what a host sends for a team of one rank a host, and for a team of all its ranks.
func trafficFollowsNodes(world *spmd.Team) {
	const rounds = 32
	leaders := world.Split(min(world.Node().Rank(), 1), 0)
	sentBy := func(t *spmd.Team, prepare func(*spmd.Team) func()) int {
		round := prepare(t)
		round() // which opens the connections
		before := hostsBytes(t)
		for range rounds {
			round()
		}
		return hostsBytes(t) - before
	}
	for _, c := range stepCalls {
		few := 0
		if world.Node().Rank() == 0 {
			few = sentBy(leaders, c.prepare)
		}
		world.Barrier()
		many := sentBy(world, c.prepare)
		if world.Rank() == 0 && (few == 0 || 2*many > 3*few) { // TCP's acknowledgements vary
			world.Fail(fmt.Errorf("%s sends %d bytes from a host of one rank, and %d from one of %d",
				c.name, few, many, world.Node().Size()))
		}
	}
}

func TestTrafficGrowsWithNodesAndNotRanks(t *testing.T) {
	mpitest.Job{Ranks: 8, TwoHosts: true}.Succeed(t, program("traffic")...)
}
