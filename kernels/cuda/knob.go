package cuda

import (
	"os"
	"strconv"
)

func knob(name string, usual int) int {
	if n, err := strconv.Atoi(os.Getenv("K_" + name)); err == nil {
		return n
	}
	return usual
}
