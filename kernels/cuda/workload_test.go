package cuda

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/convoy/convoy/internal/cudatest"
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/internal/suite"
)

type workload struct {
	name         string
	net          kernels.Net
	batch        int
	tensor       string
	mostLaunches float64 // in a step
}

func classifier(widths ...int) kernels.Net { return mlp(kernels.ReLU, kernels.CrossEntropy, widths...) }

var workloads = []workload{
	{"tabular", classifier(54, 64, 64, 64, 7), 256, "", 0.01},
	{"tabular-large", classifier(54, 64, 64, 64, 7), 65536, "", 0.3},
	{"fashion", classifier(784, 256, 128, 10), 128, "", 0.01},
	{"medium", classifier(256, 512, 512, 512, 10), 4096, "", 15},
	{"wide", classifier(1024, 1024, 1024, 1024, 10), 1024, "", 15},
	{"wide-bf16", classifier(1024, 1024, 1024, 1024, 10), 1024, "bf16", 21},
	{"nnue", kernels.Net{
		Widths: []int{24576, 256, 16, 32, 1}, Activation: kernels.ClippedReLU, Loss: kernels.SigmoidMSE,
		EmbeddingBag: &kernels.EmbeddingBag{Bags: 2, Shared: 768, Join: kernels.Plain},
		Variants:     8, SharedVariant: true,
		Quantisers: []kernels.Quantiser{{Weight: 127, Bias: 127, Bits: 16}, dense8, dense8, dense8},
	}, 16384, "", 35},
}

var dense8 = kernels.Quantiser{Weight: 64, Bias: 8128, Bits: 8}

func (w *workload) options() Options {
	o := testOptions(kernels.Options{Capacity: w.batch})
	o.Tensor, o.Positions = w.tensor, w.net.EmbeddingBag != nil
	return o
}

// The models of GPU whose machine code is checked: A100, H100 and RTX 5090.
var models = []hardware{{80, 108, 163 << 10, true}, {90, 132, 227 << 10, true}, {120, 170, 99 << 10, true}}

// machineCode describes a module's kernels for a model of GPU.
func machineCode(t *testing.T, m module, arch int) (lines []string) {
	image, log := compile(m.source, target{arch: arch}, "--ptxas-options=-v", "--no-cache")
	usage := regexp.MustCompile(`entry function '(\w+)'.*\n.*\n.* (\d+) bytes spill stores.*\n.*Used (\d+) registers`)
	report := usage.FindAllStringSubmatch(log, -1)
	if len(report) != len(m.kernelNames()) || strings.Contains(log, "warning") {
		t.Errorf("want %d kernels and no warning:\n%s", len(m.kernelNames()), log)
	}
	path := filepath.Join(t.TempDir(), "module.cubin")
	if err := os.WriteFile(path, image, 0o600); err != nil {
		t.Error(err)
	}
	listing, err := exec.Command(cudatest.Toolkit(t)+"/../cuda-nvdisasm/bin/nvdisasm", "-c", path).Output()
	if err != nil {
		t.Error(err)
	}
	for _, kernel := range report {
		name := kernel[1]
		spilled := kernel[2]
		registers := kernel[3]
		_, code, _ := bytes.Cut(listing, []byte("\n.text."+name+":"))
		code, _, _ = bytes.Cut(code, []byte("\n.text."))
		products := bytes.Count(code, []byte("HMMA"))
		line := fmt.Sprintf("%-16s %3s registers, %s bytes spilled, %d tensor-core instructions",
			name+m.suffix, registers, spilled, products)
		if spilled != "0" || (products > 0) != strings.Contains(m.source, `"tensor.cu"`) {
			t.Errorf("sm_%d: %s", arch, line)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestMachineCode(t *testing.T) {
	t.Setenv("CUDA_HOME", cudatest.Toolkit(t))
	if err := nvrtcLibrary.load(&nvrtc, 13); err != nil {
		t.Fatal(err)
	}
	var compilers sync.WaitGroup
	for _, model := range models {
		compilers.Go(func() {
			gpu, seen := &GPU{hardware: model}, map[string]bool{}
			describe := func(name string, p *plan) {
				for _, m := range p.modules() {
					if !seen[m.source] {
						seen[m.source] = true
						t.Logf("sm_%d, %s:\n%s", model.arch, name, strings.Join(machineCode(t, m, model.arch), "\n"))
					}
					if m.sharedBytes > model.sharedLimit {
						t.Errorf("sm_%d, %s: %d bytes of shared memory", model.arch, name, m.sharedBytes)
					}
				}
			}
			for _, w := range workloads {
				describe(w.name, planFor[float32](gpu, w.net, w.options(), simd.Adam))
			}
			for _, w := range []workload{workloads[0], workloads[2]} {
				o := w.options()
				o.Dropout = 0.1
				if model.arch == 90 {
					describe(w.name+" with dropout", planFor[float32](gpu, w.net, o, simd.Adam))
				}
			}
			if last := workloads[len(workloads)-1]; model.arch == 90 {
				describe("float64", planFor[float64](gpu, last.net, last.options(), simd.Adam))
			}
		})
	}
	compilers.Wait()
}

// counts returns the launches, and the bytes to and from the GPU, of a run of some steps.
func (w *workload) counts(t *testing.T, steps int) (launches, up, down int) {
	path := filepath.Join(t.TempDir(), "counts")
	t.Setenv("STANDIN_COUNTS", path)
	size := kernels.NewLayout[float32](w.net).Size
	parameters := kernels.Parameters[float32]{
		W: make([]float32, size), M: make([]float32, size), V: make([]float32, size),
	}
	samples := suite.NewProblem[float32](classifier(min(w.net.Widths[0], 1024), 1), 2).Samples
	if w.net.EmbeddingBag != nil {
		samples.X.Columns, samples.Sparse = 8, &kernels.Sparse{Longest: 32}
	}
	samples.X = simd.NewTable(simd.Float32, w.batch, samples.X.Columns)
	samples.Y = simd.NewTable(simd.Float32, w.batch, 1)
	d, err := openDevice(w.net, parameters, w.options())
	if err != nil {
		t.Fatal(err)
	}
	set := sampler.Whole(samples)
	for i := range steps {
		d.Load(&set.Samples, new(set.Shuffled(0, i)), w.batch)
		d.Backpropagate(nil)
		d.Update(suite.StepOf(simd.Adam, i), 0, size, [][]float32{nil})
	}
	d.Loss()
	d.Close()
	content, err := os.ReadFile(path)
	if err == nil {
		_, err = fmt.Sscan(string(content), &launches, &up, &down)
	}
	if err != nil {
		t.Fatal(err)
	}
	return launches, up, down
}

func TestLaunchesAndTraffic(t *testing.T) {
	cudatest.UseStandIn(t)
	t.Setenv("STANDIN_DRY", "1")
	t.Setenv("STANDIN_PROCESSORS", "132")
	t.Setenv("STANDIN_MEMORY", fmt.Sprint(80<<30))
	const steps = 1792 // a whole number of launches
	for _, w := range workloads {
		launches, up, down := w.counts(t, 2*steps)
		earlyLaunches, earlyUp, earlyDown := w.counts(t, steps)
		each := float64(launches-earlyLaunches) / steps
		t.Logf("%-13s %6.3f launches a step, %d bytes to the GPU, %d from it",
			w.name, each, (up-earlyUp)/steps, (down-earlyDown)/steps)
		if each == 0 || each > w.mostLaunches || up-earlyUp != steps*sizeOf[step]() || down != earlyDown {
			t.Errorf("%s: want up to %v launches, and only the step itself to cross", w.name, w.mostLaunches)
		}
	}
}
