// Package cudatest gives tests a GPU: the machine's own if CONVOY_TEST_GPU
// names a convoy binary to test with it, and otherwise the stand-in in standin/.
package cudatest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/convoy/convoy/internal/mpitest"
)

// OnRealGPU reports whether tests are to use the machine's own.
func OnRealGPU() bool { return os.Getenv("CONVOY_TEST_GPU") != "" }

// Toolkit returns the folder of NVIDIA's compiler and headers.
func Toolkit(t testing.TB) string {
	t.Helper()
	if OnRealGPU() {
		t.Skip("it needs no GPU")
	}
	_, err := os.Stat(mpitest.Root(".tools/nccl/.complete"))
	mpitest.Need(t, "CUDA's headers (scripts/install cuda)", err == nil)
	return mpitest.Root(".tools/cuda")
}

// Compiler returns g++ with NVIDIA's headers on its path.
func Compiler(args ...string) *exec.Cmd {
	includes, _ := filepath.Glob(mpitest.Root(".tools/cu*/targets/*/include")) // only a malformed pattern fails
	for _, folder := range append(includes, mpitest.Root(".tools/nccl/include")) {
		args = append(args, "-isystem", folder)
	}
	return exec.Command("g++", append(args, "-std=c++20")...)
}

// Use points this process and its children at the GPU for tests, until the test ends.
func Use(t testing.TB) {
	t.Helper()
	if OnRealGPU() {
		return
	}
	Toolkit(t)
	folder, err := build()
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("CUDA_HOME", folder)
	t.Setenv("CUDA_VISIBLE_DEVICES", "0,1")
	t.Setenv("XDG_CACHE_HOME", folder)
}

// UseStandIn is [Use] for a test that a real GPU cannot do.
func UseStandIn(t testing.TB) {
	t.Helper()
	Toolkit(t)
	Use(t)
}

// build compiles the stand-in into a folder named by its sources, unless that is there.
var build = sync.OnceValues(func() (string, error) {
	sources := mpitest.Root("internal/cudatest/standin")
	files, _ := filepath.Glob(sources + "/*")
	hash := sha256.New()
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		hash.Write(content)
	}
	folder := mpitest.Root(fmt.Sprintf(".tools/standin-%.6x", hash.Sum(nil)))
	if _, err := os.Stat(folder + "/lib/libcublasLt.so.13"); err == nil {
		return folder, nil
	}
	if err := os.RemoveAll(folder); err != nil {
		return "", err
	}
	if err := os.CopyFS(folder+"/lib", os.DirFS(sources)); err != nil {
		return "", err
	}
	compiler := Compiler("-O2", "-Wall", "-fPIC", "-shared", "-fcf-protection=none", "-Wl,-Bsymbolic", "-o",
		"libcuda.so.1", "driver.cc", "nvrtc.cc", "cublas.cc", "nvml.cc", "nccl.cc", "grid.cc")
	compiler.Dir = folder + "/lib"
	if output, err := compiler.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	for _, name := range []string{
		"libnvidia-ml.so.1", "libnvrtc.so.12", "libnvrtc.so.13", "libnccl.so.2", "libcublasLt.so.12",
		"libcublasLt.so.13",
	} {
		if err := os.Symlink("libcuda.so.1", filepath.Join(folder, "lib", name)); err != nil {
			return "", err
		}
	}
	return folder, nil
})
