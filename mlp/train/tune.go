package train

import (
	"os"
	"strconv"
)

func envInt(n string, d int) int {
	if v, err := strconv.Atoi(os.Getenv(n)); err == nil {
		return v
	}
	return d
}

var tunePiece = envInt("PIECE", 32) << 10
var updateCost = float64(envInt("UC", 10))
