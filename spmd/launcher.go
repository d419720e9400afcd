package spmd

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/convoy/convoy/internal/launch"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// These settings must be in place before MPI starts, which the program may do itself.
func init() {
	// Caches of RDMA registrations learn of released pages by hooking libc, which Go
	// bypasses. A reused heap address would point the network card at the old pages.
	setDefault("UCX_RCACHE_ENABLE", "n")
	setDefault("FI_MR_CACHE_MAX_COUNT", "0")
	setDefault("OMPI_MCA_mpi_leave_pinned", "0")
	setDefault("UCX_IB_REG_METHODS", "direct") // up to UCX 1.15, InfiniBand has a cache of its own
	allowUnusedUCXSettings()
	// A waiting rank serves one-sided operations by probing for messages.
	// By default, Open MPI's UCX component serves them on every 100th probe only.
	setDefault("OMPI_MCA_pml_ucx_progress_iterations", "1")
	if strings.HasPrefix(mpi.Version(), "Open MPI v4") && onlyDebianSetsWindows() {
		// The rdma component is left out: with Debian's other settings it reaches
		// no other host, and within one it crashes on a 64-bit compare-and-swap.
		setDefault("OMPI_MCA_osc", "sm,pt2pt")
	}
}

// allowUnusedUCXSettings stops UCX from warning of the settings that its version or the host's devices have no use for.
// It would print the warning on standard output, among the program's results.
func allowUnusedUCXSettings() {
	const option = "WARN_UNUSED_ENV_VARS"
	setDefault("UCX_"+option, "n")
	mpi.SetUCXOption(option, os.Getenv("UCX_"+option))
}

// startMPI keeps its settings from the program's children, such as another mpirun.
func startMPI() (started bool, err error) {
	defer setDefault("OMPI_MCA_orte_execute_quiet", "1")()     // the runtime reports failures itself
	defer setDefault("OMPI_MCA_ess_singleton_isolated", "1")() // without a launcher, start no daemon
	if needsNoNetwork() {                                      // and so need not spend 0.2 s looking for one
		defer setDefault("OMPI_MCA_pml", "ob1")()
	}
	if launch.Find().Name == "" && !mpi.Running() {
		undo, err := avoidSharedSessionFolder()
		if err != nil {
			return false, err
		}
		defer undo()
	}
	return mpi.Start()
}

// needsNoNetwork reports whether the process is alone, or else on one node with settings known to have shared memory.
func needsNoNetwork() bool {
	size := launch.Find().Size
	if size == 1 {
		return true
	}
	onOneNode := os.Getenv("OMPI_COMM_WORLD_LOCAL_SIZE") == strconv.Itoa(size)
	return onOneNode && onlyDebianSetsWindows()
}

// setDefault sets a variable unless the user has.
func setDefault(name, value string) (undo func()) {
	if _, given := os.LookupEnv(name); given {
		return func() {}
	}
	return set(name, value)
}

// set sets a variable. Only a malformed name can fail.
func set(name, value string) (undo func()) {
	former, given := os.LookupEnv(name)
	_ = os.Setenv(name, value)
	if given {
		return func() { _ = os.Setenv(name, former) }
	}
	return func() { _ = os.Unsetenv(name) }
}

// onlyDebianSetsWindows reports whether Debian's configuration, and no user's,
// turns off pt2pt: the one component of Open MPI 4 that has windows over TCP.
func onlyDebianSetsWindows() bool {
	matches := func(file, pattern string) bool {
		text, _ := os.ReadFile(file) // a missing file sets nothing
		return regexp.MustCompile(pattern).Match(text)
	}
	namesOwnFiles := slices.ContainsFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "OMPI_MCA_mca_base_") && strings.Contains(setting, "_file")
	})
	home, _ := os.UserHomeDir()
	return !namesOwnFiles && !matches(filepath.Join(home, ".openmpi/mca-params.conf"), `(?m)^\s*osc\s*=`) &&
		matches(os.Getenv("OPAL_DESTDIR")+"/etc/openmpi/openmpi-mca-params.conf", `(?m)^osc\s*=\s*\^ucx,pt2pt\s*$`)
}

// checkLauncher refuses to run as one of several copies that each believe they are alone.
func (j *job) checkLauncher(size int) {
	if size > 1 || j.size == 1 {
		return
	}
	if j.rank > 0 {
		time.Sleep(2 * grace) // lets the first copy report before the launcher ends it
		os.Exit(1)
	}
	copies := j.size
	j.size = 1
	j.fail(fmt.Errorf("%s started %d processes, but %s sees each as a job of one; "+
		"use that MPI's own mpirun, or %s, or rebuild with the launcher's MPI",
		launch.Find().Name, copies, mpi.Version(), launch.Srun(mpi.Version())))
}
