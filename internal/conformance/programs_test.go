package conformance

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/mpitest"
)

func TestSuiteOfExamples(t *testing.T) {
	folder, outputs := t.TempDir(), map[string]string{
		"hashtable":  "found 20000 of 20000 keys",
		"samplesort": "1048576 of 1048576 keys are in place",
		"gups":       "98% of the words changed, and 0 are wrong", // e⁻⁴ of them get no update
	}
	build := []string{"go", "build", "-buildvcs=false", "-ldflags=-s", "-o", folder}
	for name := range outputs {
		build = append(build, "./examples/"+name)
	}
	mpitest.Job{Dir: mpitest.Root(".")}.Succeed(t, build...)
	jobs := map[string]mpitest.Job{"one host": {Ranks: 3}, "two hosts": {Ranks: 2, TwoHosts: true}}
	for name, want := range outputs {
		for place, job := range jobs {
			t.Run(name+"/"+place, func(t *testing.T) {
				o := job.Succeed(t, filepath.Join(folder, name), "-size=9") // which only gups reads
				if !strings.Contains(o.Stdout, want) {
					t.Errorf("want %q, got %v", want, o)
				}
			})
		}
	}
}

// Both programs check every result themselves, and the script fails if the peer lacks a line.
func TestBenchmarkAndItsPeerRun(t *testing.T) {
	for _, program := range []string{"python3", "mpicc"} {
		_, err := exec.LookPath(program)
		mpitest.Need(t, program, err == nil)
	}
	job := mpitest.Job{Env: []string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"}}
	o := job.Succeed(t, "python3", mpitest.Root("scripts/peers/compare_mpi.py"), "--runs=1", "--share=1")
	if !strings.Contains(o.Stdout, "| alltoallv | ") || !strings.Contains(o.Stdout, "mean of 99 ratios") {
		t.Error(o)
	}
}
