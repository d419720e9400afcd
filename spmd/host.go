package spmd

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// A host is what a rank knows of the machine that it shares with others.
type host struct {
	cores   int  // this rank's share
	crowded bool // the share is less than one core
}

// A resident is a rank on this host, and the cores it may run on.
type resident struct {
	rank int
	mask unix.CPUSet
}

// survey finds the rank's share of its host, and which ranks share memory.
func (j *job) survey(world *mpi.Comm) {
	comm := world.SplitByHost()
	defer comm.Free()
	me := resident{rank: j.rank}
	if err := unix.SchedGetaffinity(0, &me.mask); err != nil {
		j.fail(fmt.Errorf("reading the CPU affinity: %w", err))
	}
	residents := gatherAll(comm, me)
	j.host = shareOf(me, residents, cpuQuota)
	// The watchdog needs a processor of its own, even on a rank bound to one core.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), j.host.cores+1))

	perNode := j.ranksPerNode(comm)
	first := comm.Rank / perNode * perNode
	j.nodeOf = gatherAll(world, residents[first].rank)
	node := comm.Split(first, 0)
	j.own(node.Free)
	j.spread = node.Size < world.Size
	var members []int
	for _, neighbour := range residents[first:][:node.Size] {
		members = append(members, neighbour.rank)
	}
	j.startPulses(node, members)
	j.channel.openRings(node, members)
	j.stripes = newStripes(j, node, members)
}

// ranksPerNode is the number of a host's ranks that count as one node.
func (j *job) ranksPerNode(comm *mpi.Comm) int {
	if text := os.Getenv("CONVOY_RANKS_PER_NODE"); text != "" {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 {
			j.fail(fmt.Errorf("CONVOY_RANKS_PER_NODE is %q, not a positive number", text))
		}
		return n
	}
	if comm.Size > 1 {
		probe, _, err := comm.AllocateShared(simd.LineBytes)
		if slices.Contains(gatherAll(comm, err == nil), false) {
			j.notice("MPI has no shared windows with its present settings, so the ranks of a host do not share memory")
			return 1
		}
		probe.Free()
	}
	return comm.Size
}

// shareOf divides each core among the residents that may run on it.
func shareOf(me resident, residents []resident, quota float64) host {
	share := 0.0
	for cpu := range 8 * int(unsafe.Sizeof(me.mask)) {
		if !me.mask.IsSet(cpu) {
			continue
		}
		users := 0
		for i := range residents {
			if residents[i].mask.IsSet(cpu) {
				users++
			}
		}
		share += 1 / float64(users)
	}
	cores := int(min(share, quota/float64(len(residents))) + 1e-9)
	return host{max(cores, 1), cores < 1}
}

// cpuQuota is the cgroup's limit in cores. Go's default GOMAXPROCS shows it, where it binds.
var cpuQuota = func() float64 {
	if procs := runtime.GOMAXPROCS(0); procs < runtime.NumCPU() && os.Getenv("GOMAXPROCS") == "" {
		return float64(procs)
	}
	return math.Inf(1)
}()

// gatherAll is an allgather for use before teams exist.
func gatherAll[T any](comm *mpi.Comm, value T) []T {
	all := make([]T, comm.Size)
	comm.Collective(call.Of[T](call.Allgather, 1, 0), simd.As[byte](all), simd.As[byte]([]T{value}))
	return all
}

// notice tells the user something once.
func (j *job) notice(text string) {
	if j.rank == 0 {
		fmt.Fprintf(os.Stderr, "%s: %s\n", program(), text)
	}
}
