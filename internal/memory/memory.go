// Package memory says how much memory a process can count on.
package memory

import (
	"math"
	"os"
	"strconv"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"golang.org/x/sys/unix"
)

// Limit returns the bytes of the machine's memory, or of the cgroup's or the Slurm job's limit if that is less.
func Limit() int {
	limit := uint64(math.MaxInt)
	var machine unix.Sysinfo_t
	if unix.Sysinfo(&machine) == nil {
		limit = machine.Totalram * uint64(machine.Unit)
	}
	if group, err := memlimit.FromCgroup(); err == nil {
		limit = min(limit, group)
	}
	mebibytes := max(number("SLURM_MEM_PER_NODE"), number("SLURM_MEM_PER_CPU")*number("SLURM_CPUS_ON_NODE"))
	if mebibytes > 0 {
		limit = min(limit, mebibytes<<20)
	}
	return int(limit)
}

func number(variable string) uint64 {
	n, _ := strconv.ParseUint(os.Getenv(variable), 10, 32) // 0 if it is not set
	return n
}

// SharedFolder is the file system in memory that processes share it through.
const SharedFolder = "/dev/shm"

// FreeIn returns the bytes that a folder's file system has room for, or 0 if it cannot tell.
func FreeIn(folder string) int {
	var disk unix.Statfs_t
	if unix.Statfs(folder, &disk) != nil {
		return 0
	}
	return int(disk.Bavail) * int(disk.Bsize)
}
