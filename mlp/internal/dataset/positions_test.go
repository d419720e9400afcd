package dataset

import (
	"fmt"
	"testing"
)

// queenUp returns 120 positions in which either side has a queen more, and either is to move.
// Each is followed by the value for White's lead or Black's, or for the mover's or the other's.
func queenUp(header string, forMover bool, ahead, behind string) string {
	return table(header, 120, func(i int) string {
		whiteLeads, whiteMoves := i%2 == 0, i%4 < 2
		value := behind
		if whiteLeads == (whiteMoves || !forMover) {
			value = ahead
		}
		return fmt.Sprintf("k7/8/8/3%c4/8/8/8/K7 %c,%s", "Qq"[i%2], "wwbb"[i%4], value)
	})
}

func TestScoresAndResultsInAnyConvention(t *testing.T) {
	targets := func(content string) []string { return listsOf(mustLoad(t, chessOptions(t, content))) }
	scores := targets(queenUp("", false, "900", "-900"))
	expect(t, "for the mover", targets(queenUp("fen,score\n", true, "900", "-900")), scores)

	both := targets(queenUp("", false, "900,1", "-900,0"))
	expect(t, "with results for the mover", targets(queenUp("", true, "900,2", "-900,0")), both)

	wins := targets(queenUp("", false, "#1", "#-1"))
	for _, content := range []string{
		queenUp("", false, "1", "-1"),
		queenUp("", true, "1", "-1"),
		queenUp("fen,eval\n", false, "1", "0"),
		queenUp("fen,result\n", false, "1-0", "0-1"),
		queenUp("fen,cp,mate\n", false, ",3", ",-2.0"),
	} {
		expect(t, content[:50], targets(content), wins)
	}
}

func TestAFewPositionsAreReadAsTheTrainingFileWas(t *testing.T) {
	o := chessOptions(t, queenUp("", true, "900", "-900"))
	o.Test = write(t, "b", kings+"b,#1\n")
	expect(t, "the mover's points", mustLoad(t, o).Test.Y.At(0, 0), 1.0)
}
