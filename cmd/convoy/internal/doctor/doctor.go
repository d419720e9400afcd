// Package doctor looks for what would break or slow a job, and says how to fix it.
package doctor

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/launch"
	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/spmd"
)

// The levels of a finding.
const (
	fine    = "ok"
	warning = "warning" // jobs run, but not at their best
	Problem = "problem"
)

// A Finding is the result of one check.
type Finding struct {
	Topic string `json:"topic"`
	Level string `json:"level"`
	Text  string `json:"text"`
	Fix   string `json:"fix,omitempty"`
}

func (f Finding) String() string {
	text := fmt.Sprintf("%-8s %-20s %s", f.Level, f.Topic, f.Text)
	if f.Fix != "" {
		text += fmt.Sprintf("\n%29s %s", "fix:", f.Fix)
	}
	return text
}

func found(topic, format string, args ...any) Finding {
	return Finding{Topic: topic, Level: fine, Text: fmt.Sprintf(format, args...)}
}

func (f Finding) but(level, more, fix string) Finding {
	return Finding{f.Topic, level, f.Text + more, fix}
}

// A rank is what one process sees of its machine.
type rank struct {
	host, build, isa     label
	cores, bound, online int
	crowded              bool
	sharedBytes          int
	gpu                  label
	gpuBroken            bool
}

type label [256]byte

func labelOf(text string) (l label) {
	copy(l[:], text)
	return l
}

func (l label) String() string { return string(bytes.TrimRight(l[:], "\x00")) }

// Examine checks the job that it runs in. It is collective.
func Examine(world *spmd.Team, build string) []Finding {
	host, _ := os.Hostname() // an empty name is only less helpful
	online, _ := filepath.Glob("/sys/devices/system/cpu/cpu[0-9]*/topology")
	gpu, broken := tryGPU(world)
	sharedBytes, _ := memory.FreeIn(memory.SharedFolder())
	ranks := make([]rank, world.Size())
	collectives.Allgather(world, ranks, []rank{{
		labelOf(host), labelOf(build), labelOf(string(simd.InUse())),
		world.Cores(), runtime.NumCPU(), len(online), world.Crowded(),
		sharedBytes, gpu, broken,
	}})
	return []Finding{
		ofBuild(ranks), ofRanks(world, ranks), ofBinding(ranks), ofSharedMemory(ranks),
		ofWindows(world), ofVectors(ranks), ofGPUs(ranks),
	}
}

// variety lists the values that ranks have, with a host for each if they differ.
func variety(ranks []rank, value func(rank) string) (text string, differ bool) {
	hosts := map[string]label{}
	for _, r := range slices.Backward(ranks) {
		hosts[value(r)] = r.host
	}
	values := slices.Sorted(maps.Keys(hosts))
	for i := 0; i < len(values) && len(values) > 1; i++ {
		values[i] += fmt.Sprintf(" (on %v)", hosts[values[i]])
	}
	return strings.Join(values, "; "), len(values) > 1
}

func ofBuild(ranks []rank) Finding {
	text, differ := variety(ranks, func(r rank) string { return r.build.String() })
	if differ {
		return found("MPI", "%s", text).but(Problem, "", "put the same convoy binary and the same MPI on every host")
	}
	return found("MPI", "%s", text)
}

func ofRanks(world *spmd.Team, ranks []rank) Finding {
	var hosts []string
	for _, node := range world.Nodes()[:min(len(world.Nodes()), 8)] {
		hosts = append(hosts, fmt.Sprintf("%v: %d", ranks[node[0]].host, len(node)))
	}
	if more := len(world.Nodes()) - len(hosts); more > 0 {
		hosts = append(hosts, fmt.Sprintf("%d more hosts", more))
	}
	f, distinct := found("ranks and hosts", "%d in all (%s)", world.Size(), strings.Join(hosts, ", ")), map[label]bool{}
	if name := launch.Find().Name; name != "" {
		f.Text += ", started by " + name
	}
	for _, r := range ranks {
		distinct[r.host] = true
	}
	if len(distinct) < len(world.Nodes()) {
		return f.but(warning, "; ranks of one host do not share memory",
			"unset CONVOY_RANKS_PER_NODE, and have sm in OMPI_MCA_osc")
	}
	return f
}

func ofBinding(ranks []rank) Finding {
	text, _ := variety(ranks, func(r rank) string {
		return fmt.Sprintf("a rank may run on %d of %d CPUs, and takes %d", r.bound, r.online, r.cores)
	})
	f, used := found("binding", "%s", text), map[label]int{}
	for _, r := range ranks {
		used[r.host] += r.cores
	}
	for _, r := range ranks {
		if r.crowded {
			return f.but(warning, "; ranks outnumber their cores", "start fewer ranks on a host, or ask for more cores")
		}
	}
	for _, r := range ranks {
		if r.bound < r.online && 2*used[r.host] <= r.online {
			return f.but(warning, fmt.Sprintf("; the job uses %d on %v", used[r.host], r.host),
				"if the other cores are yours, start more ranks, or use mpirun --bind-to none or srun --cpus-per-task")
		}
	}
	return f
}

func ofSharedMemory(ranks []rank) Finding {
	least := slices.MinFunc(ranks, func(a, b rank) int { return a.sharedBytes - b.sharedBytes })
	free := humanize.IBytes(uint64(least.sharedBytes))
	f := found("shared memory", "%s has %s free on %v", memory.SharedFolder(), free, least.host)
	if least.sharedBytes < 256<<20 {
		return f.but(warning, ", too little for large models",
			"enlarge it: docker run --shm-size=2g, or mount -o remount,size=2g "+memory.SharedFolder())
	}
	return f
}

// ofWindows has the last rank update a word on rank 0, while that rank stays out of MPI.
func ofWindows(world *spmd.Team) Finding {
	const away = 200 * time.Millisecond
	w, took := spmd.NewWindow[int64](world, 1), []time.Duration{0}
	defer w.Free()
	start := time.Now()
	if world.Rank() == world.Size()-1 {
		spmd.FetchAdd(w.At(0, 0), 1)
		took[0] = time.Since(start)
	} else if world.Rank() == 0 && len(world.Nodes()) > 1 {
		time.Sleep(away)
	}
	collectives.Broadcast(world, took, world.Size()-1)
	f := found("RMA", "windows use %s", w.Transport())
	switch {
	case spmd.Load(w.At(0, 0)) != 1:
		return f.but(Problem, ", and a fetch-add was lost", "set CONVOY_TRANSPORT=messages")
	case w.Transport() == "messages":
		return f.but(warning, " between hosts, not MPI RMA",
			"unset CONVOY_TRANSPORT and OMPI_MCA_osc; on Open MPI 4 over TCP, set OMPI_MCA_osc=sm,pt2pt")
	case took[0] > away/2:
		f.Text += "; an operation waits until its target calls MPI, which convoy does between pieces of work"
	}
	return f
}

func ofVectors(ranks []rank) Finding {
	text, differ := variety(ranks, func(r rank) string { return r.isa.String() })
	f := found("vector instructions", "%s", text)
	switch {
	case strings.Contains(text, string(simd.Portable)):
		return f.but(warning, ", which is many times slower", "unset CONVOY_ISA, or use machines with AVX2 and FMA")
	case differ:
		return f.but(warning, "; the slowest sets the pace", "ask for one kind of machine, as with sbatch --constraint")
	}
	return f
}

// tryGPU describes the GPU that the rank would take, after compiling the kernels for it.
func tryGPU(world *spmd.Team) (text label, broken bool) {
	user := world.Node().Rank()
	if slices.Contains(world.Nodes()[0], world.Rank()) {
		user = max(user-1, 0) // rank 0 takes a GPU only if it is alone
	}
	err := world.Busy(func() error {
		gpu, err := cuda.Find(user)
		if err == nil {
			text = labelOf(gpu.Name + ", for which the kernels compile")
			err = gpu.Compiles()
		}
		return err
	})
	if err != nil {
		return labelOf(err.Error()), !errors.Is(err, cuda.ErrNoGPU)
	}
	return text, false
}

func ofGPUs(ranks []rank) Finding {
	text, _ := variety(ranks, func(r rank) string { return r.gpu.String() })
	if slices.ContainsFunc(ranks, func(r rank) bool { return r.gpuBroken }) {
		return found("GPUs", "%s", text).but(Problem, "",
			"see that nvidia-smi works and that CUDA 12 or 13 is installed, or train with --device cpu")
	}
	return found("GPUs", "%s", text)
}

// OfLauncher explains the outcome of a trial job under the mpirun on the PATH.
func OfLauncher(err error) Finding {
	path, _ := exec.LookPath("mpirun") // its absence is err
	switch f := found("launcher", "%s", path); {
	case errors.Is(err, exec.ErrNotFound):
		return f.but(warning, "there is no mpirun on the PATH",
			"load your site's MPI module, or install openmpi-bin; under Slurm, use "+launch.Srun(spmd.MPIVersion()))
	case err != nil:
		return f.but(Problem, fmt.Sprint(" cannot run convoy on 2 ranks: ", err),
			"put the mpirun of "+spmd.MPIVersion()+" first on the PATH, "+
				"or run make build again with this one's mpicc there")
	case os.Geteuid() == 0 && os.Getenv("OMPI_ALLOW_RUN_AS_ROOT") == "" &&
		strings.HasPrefix(spmd.MPIVersion(), "Open MPI"):
		return f.but(warning, " runs convoy, but for root only when told to",
			"add --allow-run-as-root, or use an ordinary account")
	default:
		return f.but(fine, " runs convoy on 2 ranks; run doctor under your own launcher to check a job's hosts", "")
	}
}
