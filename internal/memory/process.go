package memory

import (
	"errors"
	"math"

	"github.com/prometheus/procfs"
)

// ErrExhausted is the cause of an allocation that failed, and may succeed if it is smaller.
var ErrExhausted = errors.New("out of memory")

// A Usage is the memory that a process has resident, in bytes.
type Usage struct {
	Own    int
	Code   int // which the kernel can drop, and read again
	Shared int // windows and data, which other ranks of its node map too
}

// Resident measures the process. It leaves out mapped files beyond the size of a program.
func Resident() Usage {
	const program = 48 << 20
	self, err := procfs.Self()
	if err != nil {
		return Usage{}
	}
	status, _ := self.NewStatus() // zeros, without /proc
	return Usage{int(status.RssAnon), int(min(status.RssFile, program)), int(status.RssShmem)}
}

// Available returns the bytes that the machine can still give out without swapping.
func Available() int {
	if system, err := procfs.NewDefaultFS(); err == nil {
		if info, err := system.Meminfo(); err == nil && info.MemAvailableBytes != nil {
			return int(*info.MemAvailableBytes)
		}
	}
	return math.MaxInt / 2
}
