package spmd

import (
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/launch"
	"github.com/convoy/convoy/spmd/internal/goroutine"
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
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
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
	goroutine  uintptr // the rank's own
	nodeOf     []int   // by rank, the lowest rank of its node
	spread     bool    // over several nodes
	host       host
	channel    channel
	stripes    *stripes      // nil when ranks are goroutines
	handoff    []chan []byte // only when they are
	transport  transport

	timeout  int64        // in ticks
	clock    atomic.Int64 // counts ticks while the process runs
	stalls   stallDetector
	blocked  atomic.Pointer[blockedCall]
	inMPI    blockedCall
	pulses   atomic.Pointer[pulses]
	reported atomic.Bool
	doomed   atomic.Bool // another goroutine is about to end the job

	operations   []*operation // by id
	active, idle []*operation
	watched      queue[Future]

	mailboxes     map[uint32]*mailbox // by context
	lastMailbox   *mailbox
	lastContext   uint32 // that of lastMailbox
	newestContext uint32

	callbacks    queue[callback]
	running      callback
	inCallback   bool
	hasFunctions bool
	quickCalls   uint

	resources []*resource
	retired   []retiree
}

// newJob makes the caller a rank's own goroutine.
func newJob(c Config) *job {
	if c.StallTimeout <= 0 {
		c.StallTimeout = DefaultStallTimeout
	}
	j := &job{goroutine: goroutine.ID(), timeout: max(int64(c.StallTimeout/tick), 8), mailboxes: map[uint32]*mailbox{}}
	j.channel.job = j
	return j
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
		j.channel.network = newNetwork(&j.channel)
		j.survey(comm)
		world = j.newTeam(comm, count(j.size), 0)
	})
	return world, started
}

func (j *job) finish(world *Team, started bool) {
	j.quiesce(world)
	j.block("shut-down", nobody, func() {
		j.channel.network.close()
		j.pulses.Load().close()
		j.release(slices.Clone(j.resources)...)
		if started {
			mpi.Stop()
		}
	})
}

// quiesce returns when all ranks have returned from the program, and nothing is under way between them.
func (j *job) quiesce(world *Team) {
	for j.doomed.Load() {
		time.Sleep(tick)
	}
	j.complete(nil)
	c := call.New(call.Finish)
	world.link.Begin(c)
	world.drain(c, func() flow {
		for len(j.active) > 0 || j.serve() {
			j.complete(nil)
		}
		return j.channel.flow
	})
	j.checkNoStrays()
	world.link.Agree(c)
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
