package train

import (
	"errors"
	"fmt"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/spmd"
)

// chooseDevice takes GPUs if every worker has one, and CPUs if none has.
func (j *job) chooseDevice() error {
	if j.deviceNote = fmt.Sprintf("cpu (%s)", simd.InUse()); j.Device == "cpu" {
		return j.checkPrecision()
	}
	var absence error
	workers, first := max(j.team.Size()-1, 1), min(j.team.Size()-1, 1)
	if j.team.Rank() >= first {
		user := j.team.Node().Rank()
		if slices.Contains(j.team.Nodes()[0], j.team.Rank()) {
			user -= first // rank 0 is on this node, and takes none
		}
		err := j.team.Busy(func() (err error) { j.gpu, err = cuda.Find(user); return err })
		switch {
		case errors.Is(err, cuda.ErrNoGPU) && j.Device != "cuda":
			absence = err
		case err != nil:
			return fmt.Errorf("%w; to train on the CPU, say --device cpu", err)
		}
	}
	found := []float64{truth(j.gpu != nil)}
	switch collectives.Allreduce(j.team, found, found, spmd.Sum); {
	case found[0] == 0:
		j.deviceNote += ", as no GPU was found"
		return j.checkPrecision()
	case absence != nil:
		return fmt.Errorf("%w, but %v of the %d workers have one; give each a GPU, or say --device cpu", absence, found[0], workers)
	}
	names := node{Team: j.team}.Allgather(fmt.Append(nil, j.gpu))
	j.onGPUs, j.DedicatedRoot, j.deviceNote = true, first > 0, fmt.Sprintf("cuda (rank %d has %s)", first, names[first])
	for rank := first; rank < len(names); rank++ {
		j.log.Debugf("rank %d has %s", rank, names[rank])
	}
	return nil
}

// tensor returns the precision of products on tensor cores, if one was asked for.
func (c *Config) tensor() string {
	if c.Precision == "tf32" || c.Precision == "bf16" {
		return c.Precision
	}
	return ""
}

func (j *job) checkPrecision() error {
	if j.tensor() != "" {
		return fmt.Errorf("--precision %s needs a GPU, and the device is %s", j.Precision, j.deviceNote)
	}
	return nil
}

func (t *trainer[T]) openDevice() (err error) {
	options := kernels.Options{Capacity: t.capacity(), Threads: t.threads(t.team), Frozen: t.Freeze, Shared: t.Aggregate == "sharded" && !t.replicated()}
	if t.gpu == nil {
		t.device, err = cpu.New(t.net, t.parameters, options)
		return err
	}
	var program *cuda.Program
	if err := t.team.Busy(func() (err error) { program, err = t.gpu.Compile(simd.ElementOf[T]()); return err }); err != nil {
		return err
	}
	o := cuda.Options{Options: options, Tensor: t.tensor(), Wait: func(ready func() bool) { t.team.Wait("its GPU", ready) }}
	if t.solo() {
		o.Clip = t.Optimizer.Clip
	}
	if t.gpuDevice, err = cuda.New(program, t.net, t.parameters, o); err != nil {
		return err
	}
	t.device = t.gpuDevice
	t.gpuDevice.Hold(&t.data.Train.Samples)
	return nil
}
