package dataset

import (
	"math"

	"github.com/convoy/convoy/mlp/internal/chess"
)

// A chess file gives scores for White or for the side to move, and does not say which. The side with more material
// is usually ahead, so with Black to move, scores for White agree with White's lead and those for the mover oppose it.

// A positionTally is what reading a chunk of positions finds.
type positionTally struct {
	Rows          int
	Score, Result evidence
}

// An evidence counts, with White and with Black to move, the values that agree with and oppose White's lead.
type evidence struct{ White, Black votes }

type votes struct{ Agree, Oppose int }

// observe takes a row's points as the file has them. A chunk's first rows are enough.
func (t *positionTally) observe(p *chess.Position, score, result float64) {
	const mostRows = 1 << 12
	if t.Rows < mostRows {
		lead := float64(p.Material())
		t.Score.observe(p, lead*(score-0.5))
		t.Result.observe(p, lead*(result-0.5))
	}
}

func (e *evidence) observe(p *chess.Position, agreement float64) {
	v := &e.White
	if p.ForWhite() < 0 {
		v = &e.Black
	}
	if agreement > 0 {
		v.Agree++
	} else if agreement < 0 {
		v.Oppose++
	}
}

func (e *evidence) add(other evidence) {
	e.White.Agree += other.White.Agree
	e.White.Oppose += other.White.Oppose
	e.Black.Agree += other.Black.Agree
	e.Black.Oppose += other.Black.Oppose
}

// forMover reports whether the values are for the side to move, or returns the fallback if they do not tell.
func (e *evidence) forMover(fallback bool) bool {
	// Positions of one game vote alike, so chance goes further than the number of rows suggests.
	const deviations, leastMajority = 4, 0.2
	n := float64(e.Black.Agree + e.Black.Oppose)
	margin := float64(e.Black.Agree - e.Black.Oppose)
	if math.Abs(margin) <= max(deviations*math.Sqrt(n), leastMajority*n) || e.White.Oppose > e.White.Agree {
		return fallback
	}
	return margin < 0
}

// chooseSides settles whose side each file's values are for, by its own evidence, or else that of all the files,
// or else as in training. It reports whether any are for the side to move, and so must be read again.
func chooseSides(owners []*positionFile, tallies []positionTally, trainedForMover bool) (changed bool) {
	var all positionTally
	byFile := map[*positionFile]positionTally{}
	for i, t := range tallies {
		sum := byFile[owners[i]]
		sum.Score.add(t.Score)
		sum.Result.add(t.Result)
		byFile[owners[i]] = sum
		all.Score.add(t.Score)
		all.Result.add(t.Result)
	}
	for file, t := range byFile {
		score := t.Score.forMover(all.Score.forMover(trainedForMover))
		file.forMover.score = score && file.score >= 0
		result := t.Result.forMover(all.Result.forMover(score))
		file.forMover.result = result && file.result >= 0 && !file.resultsNameSides
		changed = changed || file.forMover.score || file.forMover.result
	}
	return changed
}
