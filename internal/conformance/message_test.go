package conformance

import (
	"math/rand/v2"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/spmd"
)

// messageBytes lie on both sides of every change of protocol.
var messageBytes = []int{
	0, 1, 72, 73, 2049, 16 << 10, 16<<10 + 1, 60 << 10, 60<<10 + 1, 120 << 10, 120<<10 + 1, 700_001,
}

func bytesOf(rank, tag int) func(int) byte {
	return func(i int) byte { return byte(i%251 + rank + tag) }
}

// messagesOfAllSizes receives messages against the order in which they were sent, and then in it.
func messagesOfAllSizes(t *spmd.Team) {
	var sends spmd.Promise
	for range 2 {
		for tag, n := range messageBytes {
			sends.Add(t.SendAsync(next(t), tag, filled(n, bytesOf(t.Rank(), tag))))
		}
	}
	buffer := make([]byte, 1<<20)
	verify := func(what string, got spmd.Envelope, tag int) {
		expect(t, what, got, spmd.Envelope{Sender: previous(t), Tag: tag, Len: messageBytes[tag]})
		expectEach(t, what, buffer[:got.Len], bytesOf(previous(t), tag))
	}
	for tag := len(messageBytes) - 1; tag >= 0; tag-- {
		probed := t.Probe[byte](spmd.AnyRank, tag)
		verify("a probed message", t.Receive(probed.Sender, tag, buffer[:probed.Len]), tag)
	}
	for tag := range messageBytes {
		verify("a message from any rank", t.ReceiveAsync(spmd.AnyRank, spmd.AnyTag, buffer).Wait(), tag)
	}
	sends.Wait()
	_, found := t.TryProbe[byte](spmd.AnyRank, spmd.AnyTag)
	expect(t, "a message that nobody sent", found, false)
	t.Barrier()
	for tag, n := range messageBytes {
		data := filled(n, bytesOf(t.Rank(), tag))
		verify("SendReceive", t.SendReceive(next(t), data, previous(t), buffer, tag), tag)
	}
}

// messageStreams sends enough messages of random lengths to fill a ring and go round it.
func messageStreams(t *spmd.Team) {
	const messages = 400
	random := rand.New(rand.NewPCG(3, 4))
	sizes := filled(messages, func(int) int { return random.IntN(1 << random.IntN(14)) })
	var sends spmd.Promise
	for i, n := range sizes {
		sends.Add(t.SendAsync(next(t), 0, filled(n, bytesOf(0, i))))
	}
	t.Wait("a message", func() bool {
		_, found := t.TryProbe[byte](previous(t), 0)
		return found
	})
	for i, n := range sizes {
		buffer := make([]byte, n)
		spmd.ReceiveAsync(t, previous(t), 0, buffer).Wait()
		expectEach(t, "a message of a stream", buffer, bytesOf(0, i))
	}
	sends.Wait()
}

func teamsKeepMessagesApart(t *spmd.Team) {
	twin := t.Split(0, 0)
	defer twin.Free()
	teams, got := slices.Compact([]*spmd.Team{t, twin, twin.Node()}), make([]int, 1)
	for i, team := range teams {
		team.Send(next(team), 0, []int{i})
	}
	for i := len(teams) - 1; i >= 0; i-- {
		teams[i].Receive(previous(teams[i]), 0, got)
		expect(t, "the team of a message", got[0], i)
	}
}

func grids(t *spmd.Team) {
	for _, periodic := range []bool{false, true} {
		g := t.Grid(spmd.Axis{Periodic: periodic}, spmd.Axis{Periodic: true})
		rows, columns := g.Axes()[0].Len, g.Axes()[1].Len
		expect(t, "the ranks of a grid", rows*columns, t.Size())
		row, column := t.Rank()/columns, t.Rank()%columns
		expect(t, "Coordinates", [2]int(g.Coordinates(t.Rank())), [2]int{row, column})
		neighbours := []int{
			g.RankAt(row-1, column), g.RankAt(row+1, column), g.RankAt(row, column-1), g.RankAt(row, column+1),
		}
		expect(t, "the edge of a grid", neighbours[0] == spmd.NoRank, row == 0 && !periodic)
		expect(t, "a periodic axis", neighbours[3], row*columns+(column+1)%columns)
		exchangeHalos(g, neighbours)

		line := g.Along(1)
		ranks := collectives.AllgatherValue(line.Team, t.Rank())
		expect(t, "the length of a row", len(ranks), columns)
		expectEach(t, "a row", ranks, func(i int) int { return row*columns + i })
		line.Free()
	}
	expect(t, "a grid of the wrong size panics", panics(func() { t.Grid(spmd.Axis{Len: t.Size() + 1}) }), true)
}

func exchangeHalos(g *spmd.Grid, neighbours []int) {
	lengths := []int{3, 3, 9000, 9000}
	edge := func(rank, side int) func(int) int { return func(i int) int { return 1 + 4*(rank+i) + side } }
	src := filled(4, func(side int) []int { return filled(lengths[side], edge(g.Rank(), side)) })
	dst := filled(4, func(side int) []int { return make([]int, lengths[side]) })
	collectives.NeighbourExchange(g, dst, src)
	for side, neighbour := range neighbours {
		expect(g.Team, "Neighbour", g.Neighbour(side/2, 2*(side%2)-1), neighbour)
		want := edge(neighbour, side^1)
		if neighbour == spmd.NoRank {
			want = func(int) int { return 0 }
		}
		expectEach(g.Team, "a halo", dst[side], want)
	}
	got := g.SendReceive(neighbours[1], []int{1}, neighbours[0], []int{0}, 0)
	expect(g.Team, "the sender of a shift", got.Sender, neighbours[0])
}
