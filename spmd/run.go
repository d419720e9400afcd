package spmd

import (
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/launch"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// DefaultStallTimeout is the stall timeout of [Run].
const DefaultStallTimeout = 5 * time.Minute

// A Config holds the runtime's settings, which are the same on all ranks.
type Config struct {
	// StallTimeout ends the job when some rank has waited this long while no
	// rank got anywhere, or when a rank's process has not run for this long.
	// Wrap work that may take over half as long in [Team.Busy].
	// Zero means [DefaultStallTimeout]. Under a debugger, make it very long.
	StallTimeout time.Duration
}

// Run calls [Config.Run] with the default settings.
func Run(main func(world *Team) error) { Config{}.Run(main) }

// Run starts MPI, calls main, waits for all ranks, frees their windows and stops MPI.
// If the program has started MPI already, Run joins it and leaves it running.
//
// If main fails or panics on any rank, Run prints one message and ends all ranks.
// Their status is 1, or what the error's method ExitCode() int returns.
func (c Config) Run(main func(world *Team) error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	j := newJob(c)
	defer j.watch()()
	defer j.failOnPanic()

	world, started := j.start()
	if err := main(world); err != nil {
		j.fail(err)
	}
	j.finish(world, started)
}

// A job is one rank's view of the running program.
type job struct {
	rank, size int
	nodeOf     []int // by rank, the lowest rank of its node
	host       host
	post       *post // nil when ranks are goroutines
	handoff    []chan []byte
	transport  transport

	timeout  int64        // in ticks
	clock    atomic.Int64 // counts ticks while the process runs
	roll     rollCall
	blocked  atomic.Pointer[blockedCall]
	inMPI    blockedCall
	pulses   atomic.Pointer[pulses]
	reported atomic.Bool

	operations, idle []*operation
	windows          map[int64]*window
	lastWindow       int64
	resources        []*resource
}

func newJob(c Config) *job {
	if c.StallTimeout <= 0 {
		c.StallTimeout = DefaultStallTimeout
	}
	return &job{timeout: max(int64(c.StallTimeout/tick), 8), windows: map[int64]*window{}}
}

func (j *job) start() (world *Team, started bool) {
	var err error
	launcher := launch.Find()
	j.rank, j.size = launcher.Rank, launcher.Size
	j.block(startUp, nobody, func() { started, err = startMPI() })
	if err != nil {
		j.fail(err)
	}
	j.block(startUp, nobody, func() {
		comm := mpi.NewWorld()
		j.checkLauncher(comm.Size)
		j.rank, j.size = comm.Rank, comm.Size
		j.own(comm.Free)
		j.post = newPost(j)
		j.survey(comm)
		world = j.newTeam(comm, count(j.size))
	})
	return world, started
}

func (j *job) finish(world *Team, started bool) {
	j.complete(nil)
	world.link.Exchange(call.Call{Kind: call.Finish}, 0)
	j.block("shut-down", nobody, func() {
		j.post.close()
		j.pulses.Load().close()
		for _, r := range slices.Backward(slices.Clone(j.resources)) {
			j.release(r)
		}
		if started {
			mpi.Stop()
		}
	})
}

// A resource is freed by all its ranks together, at the latest when the job finishes.
type resource struct{ free func() }

func (j *job) own(free func()) { j.resources = append(j.resources, &resource{free}) }

func (j *job) release(resources ...*resource) {
	for _, r := range slices.Backward(resources) {
		if i := slices.Index(j.resources, r); i >= 0 {
			j.resources = slices.Delete(j.resources, i, i+1)
			r.free()
		}
	}
}

// ownedSince lists the resources made since there were n.
func (j *job) ownedSince(n int) []*resource { return slices.Clone(j.resources[n:]) }

// count returns 0, 1, ..., n-1.
func count(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// MPIVersion names the MPI library that the program is linked with. It works outside [Run] too.
func MPIVersion() string { return mpi.Version() }
