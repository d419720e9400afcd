package chessfile

import (
	"math"

	"github.com/convoy/convoy/mlp/internal/chess"
)

// Some formats give scores for White or for the side to move, and do not say which. The side with more material
// is usually ahead, so with Black to move, scores for White agree with White's lead and those for the mover oppose it.

// A value says how a file gives its scores, or its results.
type value struct {
	given    bool
	forMover bool // and not for White
	inDoubt  bool // forMover holds only if the material does not tell
}

// forMover is a value that its format defines as being for the side to move.
var forMover = value{given: true, forMover: true}

func (f *file) inDoubt() bool { return f.score.inDoubt || f.result.inDoubt }

func (v value) forWhite(e *entry, points float64) float64 {
	if v.forMover && e.Mover() == chess.Black {
		return 1 - points
	}
	return points
}

func (v value) describe() string {
	switch {
	case v.forMover && v.inDoubt:
		return "for the side to move, as the material shows"
	case v.forMover:
		return "for the side to move"
	}
	return "from White's side"
}

// An evidence counts, with White and with Black to move, the values that agree with and oppose White's lead.
type evidence struct{ White, Black votes }

type votes struct{ Agree, Oppose int }

func (t *tally) observe(e *entry) {
	lead := float64(e.Material())
	t.Score.observe(&e.Position, lead*(e.score-0.5))
	t.Result.observe(&e.Position, lead*(e.result-0.5))
}

func (t tally) withEvidenceOf(other tally) tally {
	t.Score.add(other.Score)
	t.Result.add(other.Result)
	return t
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

// chooseSides settles the values that are in doubt: by a file's own evidence, or else by that of all the files of
// its format. Results that do not tell are for the same side as the scores.
func chooseSides(parts []part, tallies []tally) {
	byFile, byFormat := map[*file]tally{}, map[string]tally{}
	for i, p := range parts {
		byFile[p.file] = byFile[p.file].withEvidenceOf(tallies[i])
		byFormat[p.file.format] = byFormat[p.file.format].withEvidenceOf(tallies[i])
	}
	for f, own := range byFile {
		all := byFormat[f.format]
		score := own.Score.forMover(all.Score.forMover(f.score.forMover))
		if f.score.inDoubt {
			f.score.forMover = score && f.score.given
		}
		if f.result.inDoubt {
			f.result.forMover = own.Result.forMover(all.Result.forMover(score)) && f.result.given
		}
	}
}
