package batch

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestATunerSettlesNearTheBestThroughput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		overhead, most := rapid.Float64Range(0, 3000).Draw(t, "overhead"), rapid.IntRange(2, 10_000).Draw(t, "most")
		rate := func(batch int) float64 { return float64(batch) / (overhead + float64(batch)) }
		tuner := Tuner{Batch: 2, Least: 2, Most: most, Fits: func(int) bool { return true }}
		for windows := 0; !tuner.Settled; windows++ {
			if tuner.Batch > most || windows > 60 {
				t.Fatalf("%+v", tuner)
			}
			noise := 1.0
			if windows%2 == 0 {
				noise = rapid.Float64Range(0.9, 1).Draw(t, "noise")
			}
			tuner.Observe(noise*rate(tuner.Batch), rate(tuner.Batch))
		}
		if rate(tuner.Batch) < 0.9*rate(most) || (tuner.Batch > 4 && rate(tuner.Batch/4) > 0.99*rate(most)) {
			t.Fatalf("%+v", tuner)
		}
	})
}

// A machine has a fixed cost for each step, in samples, and room for some batch.
type machine struct {
	overhead float64
	room     int
	tuner    Tuner
}

// run trains for a minute, and returns the changes that the tuner saw.
func (m *machine) run() (changes []Change) {
	m.tuner.Fits = func(batch int) bool { return batch <= m.room }
	for range 600 {
		utilisation := float64(m.tuner.Batch) / (m.overhead + float64(m.tuner.Batch))
		if !m.tuner.Settled {
			m.tuner.Observe(utilisation, utilisation)
		} else if change := m.tuner.Watch(0.1, utilisation); change != Unchanged {
			changes = append(changes, change)
		}
	}
	return changes
}

func TestATunerFollowsTheMachine(t *testing.T) {
	m := &machine{tuner: Tuner{Batch: 32, Least: 32, Most: 8192}}
	for i, c := range []struct {
		overhead    float64
		room, batch int
		changes     []Change
	}{
		{2, 10_000, 64, nil},
		{2.2, 10_000, 64, nil},
		{100, 10_000, 2048, []Change{UtilisationFell}},
		{100, 300, 256, []Change{MemoryIsShort}},
		{100, 512, 256, nil},
		{100, 600, 512, []Change{MemoryCameFree}},
		{0.1, 600, 32, []Change{UtilisationRose}},
		{0.1, 1, 32, nil},
	} {
		m.overhead, m.room = c.overhead, c.room
		if changes := m.run(); m.tuner.Batch != c.batch || !slices.Equal(changes, c.changes) {
			t.Fatalf("stage %d ends at a batch of %d, after %q", i, m.tuner.Batch, changes)
		}
	}
}

func TestSharesCoverABatchAndFollowSpeed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		speeds := rapid.SliceOfN(rapid.Float64Range(0.2, 1), 3, 3).Draw(t, "speeds")
		n := rapid.IntRange(0, 1000).Draw(t, "n")
		shares := Shares{0, 1.0 / 3, 1.0 / 3, 1.0 / 3}
		for range 8 {
			shares.Balance([]float64{1, shares[1] / speeds[0], shares[2] / speeds[1], shares[3] / speeds[2]})
		}
		end := 0
		for rank := range shares {
			lo, hi := shares.Of(rank, n)
			if lo != end || hi < lo || (rank == 0 && hi > 0) ||
				(rank > 0 && math.Abs(shares[rank]*(speeds[0]+speeds[1]+speeds[2])/speeds[rank-1]-1) > 0.06) {
				t.Fatalf("rank %d has [%d, %d) by %v", rank, lo, hi, shares)
			}
			end = hi
		}
		if end != n {
			t.Fatalf("the shares end at %d", end)
		}
	})
}

func TestFitMakesTheFewestEqualParts(t *testing.T) {
	for budget, want := range map[int]int{1100: 100, 1099: 50, 599: 34, 0: 1} {
		if got := Fit(100, budget, func(n int) int { return 100 + 10*n }); got != want {
			t.Errorf("a budget of %d gives %d, not %d", budget, got, want)
		}
	}
}
