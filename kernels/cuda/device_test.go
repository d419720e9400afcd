package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/cudatest"
	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/internal/suite"
)

func testOptions(o kernels.Options) Options {
	return Options{
		Options: o,
		Busy:    func(work func() error) error { return work() },
		Wait: func(ready func() bool) {
			for !ready() {
				runtime.Gosched() // which would move a goroutine that is not locked to its thread
			}
		},
	}
}

func openDevice[T simd.Float](net kernels.Net, parameters kernels.Parameters[T], o Options) (*Device[T], error) {
	gpu, err := Find(0)
	if err != nil {
		return nil, err
	}
	return New(gpu, net, parameters, o)
}

func maker[T simd.Float](
	net kernels.Net, parameters kernels.Parameters[T], o kernels.Options,
) (kernels.Device[T], error) {
	return openDevice(net, parameters, testOptions(o))
}

// layered returns devices that take no persistent kernel, since each net would need its own compiled.
func layered(plain bool) suite.Maker[float32] {
	return func(net kernels.Net, parameters kernels.Parameters[float32], o kernels.Options) (kernels.Device[float32], error) {
		gpu, err := Find(0)
		if err != nil {
			return nil, err
		}
		options := testOptions(o)
		gpu.cooperative, options.Plain = false, plain
		return New(gpu, net, parameters, options)
	}
}

// keepOpen saves a real driver from making a new context for each device.
func keepOpen(t *testing.T) {
	cudatest.Use(t)
	if cudatest.OnRealGPU() {
		p := suite.NewProblem[float32](small, 1)
		t.Cleanup(p.Open(t, layered(true), kernels.Options{}).Close)
	}
}

var small = kernels.Net{Widths: []int{5, 9, 2}, Activation: kernels.ReLU, Loss: kernels.MSE}

func TestSuite(t *testing.T) {
	keepOpen(t)
	suite.Run(t, layered(false), maker)
	suite.RunRegularised(t, layered(false), maker)
}

func TestSuiteWithCuBLAS(t *testing.T) {
	keepOpen(t)
	defer func(old int) { wideWork = old }(wideWork)
	wideWork = 16 // which leaves some layers to the other kernels
	suite.Run(t, layered(true), maker)
}

func TestPersistentKernelsStopAtAnOverflow(t *testing.T) {
	keepOpen(t)
	suite.Overflow(t, expecting(t, "narrow", ""), mlp(kernels.ReLU, kernels.MSE, 2, 3, 1))
	suite.Overflow(t, expecting(t, "phased", "tf32"), mlp(kernels.ClippedReLU, kernels.MSE, 300, 20, 3))
}

func TestStepsWithoutGraphs(t *testing.T) {
	keepOpen(t)
	t.Setenv("CONVOY_CUDA_GRAPHS", "0")
	suite.Steps(t, maker)
}

func TestStreamsInAnyOrder(t *testing.T) {
	cudatest.UseStandIn(t)
	for _, eager := range []string{"1", "2", "3"} {
		t.Setenv("STANDIN_EAGER", eager)
		suite.Steps(t, maker)
	}
}

// train takes some steps, and returns the weights.
func train() (weights string, err error) {
	defer Catch(&err)
	p := suite.NewProblem[float32](small, 9)
	d, err := layered(true)(p.Net, p.Parameters, kernels.Options{Capacity: 9, Threads: 1})
	if err != nil {
		return "", err
	}
	defer d.(*Device[float32]).abandon()
	for i := range 2 * stagingBuffers {
		p.Load(d)
		d.Backpropagate(nil)
		d.Update(suite.StepOf(simd.Adam, i), 0, p.Layout.Size, [][]float32{nil})
	}
	d.Fetch()
	return fmt.Sprint(p.Parameters.W), nil
}

func TestEveryAllocationMayFail(t *testing.T) {
	cudatest.UseStandIn(t)
	want, _ := train()
	outcomes := ""
	for n := 1; n <= 55; n++ {
		t.Setenv("STANDIN_REFUSE", fmt.Sprint(n))
		switch got, err := train(); {
		case err == nil && got == want:
			outcomes += "."
		case errors.Is(err, memory.ErrExhausted):
			outcomes += "x"
		default:
			t.Fatalf("with allocation %d refused, the weights differ or the error is %v", n, err)
		}
	}
	// The inputs and the targets can each stay on the host, and steps need no graphs.
	if strings.Count(strings.TrimRight(outcomes, "."), ".") != 2 || !strings.HasSuffix(outcomes, "......") {
		t.Errorf("the outcomes are %s", outcomes)
	}
}

func TestAFaultIsAnError(t *testing.T) {
	cudatest.UseStandIn(t)
	t.Setenv("STANDIN_FAULT", "7")
	if _, err := train(); !errors.As(err, new(*Error)) || !strings.Contains(err.Error(), "running kernels") {
		t.Error(err)
	}
}

func TestCuBLASFailsToStart(t *testing.T) {
	cudatest.UseStandIn(t)
	defer func(old int) { wideWork = old }(wideWork)
	wideWork = 1
	t.Setenv("STANDIN_NO_BLAS", "1")
	for bytes, exhausted := range map[int]bool{100 << 20: true, 1 << 30: false} {
		t.Setenv("STANDIN_MEMORY", fmt.Sprint(bytes))
		if _, err := train(); err == nil || errors.Is(err, memory.ErrExhausted) != exhausted {
			t.Errorf("with %d bytes: %v", bytes, err)
		}
	}
}

func TestOldGPUsTakeCUDA12(t *testing.T) {
	cudatest.UseStandIn(t)
	t.Setenv("STANDIN_ARCH", "70")
	gpu, err := Find(0)
	if err != nil || gpu.major != 12 || gpu.UUID == [16]byte{} {
		t.Fatalf("%#v, %v", gpu, err)
	}
	err = library{name: "libabsent.so", pip: "absent"}.load(nil, gpu.major)
	if !strings.Contains(err.Error(), "CUDA 12 toolkit, set CUDA_HOME to one, or install absent-cu12") {
		t.Error(err)
	}
}
