// Package device gives a rank its CPU or GPU, at any capacity, and keeps the loss that has come back from it.
package device

import (
	"time"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/internal/batch"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/spmd"
)

// A Device is a rank's CPU or GPU. It is not open until its first Resize.
type Device[T simd.Float] struct {
	*batch.Device[T]
	Config
	// Layout is that of the parameters. It is the net's own, except with adapters.
	Layout *kernels.Layout
	// Parameters are the host's arrays, which must be set before the device opens.
	Parameters kernels.Parameters[T]
	// CUDA is the open device, on a rank that has a GPU.
	CUDA *cuda.Device[T]
	// GPUMemory counts what the rank has taken of its GPU.
	GPUMemory memory.Account

	// FailedAt is the first step, from 1, whose loss or gradient on this rank was not finite, or 0.
	FailedAt int

	loss      float64       // since the last TakeLoss
	unchecked int           // steps in a row, up to the current one, whose loss the inner device still has
	busy      time.Duration // of the GPU, in devices that have been closed
}

// A Config is what a device is made with, at any capacity.
type Config struct {
	Plan *plan.Plan
	Team *spmd.Team
	GPU  *cuda.GPU // nil on a rank without one
	// Options lack only the capacity, and the entries that go with it.
	Options kernels.Options

	// These are for a GPU. Sets are those that it reads, the training set first; the rest are as in [cuda.Options].
	Sets      []*sampler.Set
	Tensor    string
	Positions bool
	Clip      float64
}

// New returns a device that is not open yet.
func New[T simd.Float](c Config) *Device[T] {
	d := &Device[T]{Config: c, Layout: kernels.LayoutFor[T](c.Plan.Net, &c.Options)}
	d.Device = batch.NewDevice(d.Layout, d.open)
	d.OnPart = c.Team.KeepAlive
	return d
}

func (d *Device[T]) open(capacity int) (_ kernels.Device[T], err error) {
	if d.GPU == nil {
		return cpu.New(d.Plan.Net, d.Parameters, d.OptionsFor(capacity))
	}
	var sets []cuda.Set
	for _, set := range d.Sets {
		sets = append(sets, cuda.Set{Samples: &set.Samples, Pass: new(set.InOrder())})
	}
	d.CUDA, err = cuda.New(d.GPU, d.Plan.Net, d.Parameters, d.GPUOptionsFor(capacity), sets...)
	return d.CUDA, err
}

// Resize opens the device, or opens it anew between steps. While memory runs out, it halves the capacity.
func (d *Device[T]) Resize(capacity int) error {
	d.busy = d.Busy()
	return d.Device.Resize(capacity)
}

// Busy returns the time that the rank's GPU has computed, by its own timers.
func (d *Device[T]) Busy() time.Duration {
	if d.CUDA == nil {
		return 0
	}
	return d.busy + d.CUDA.Busy()
}

// Idle reports whether the rank only aggregates for GPUs, and so has no weights that keep up.
func (d *Device[T]) Idle() bool { return d.Plan.Cluster.GPUs && d.GPU == nil }

// OptionsFor returns the options at a capacity.
func (d *Device[T]) OptionsFor(capacity int) kernels.Options {
	o := d.Options
	o.Capacity = capacity
	o.Entries = d.Plan.Entries(capacity)
	return o
}

// GPUOptionsFor returns a GPU's options at a capacity.
func (d *Device[T]) GPUOptionsFor(capacity int) cuda.Options {
	o := Waits(d.Team)
	o.Options = d.OptionsFor(capacity)
	o.Tensor = d.Tensor
	o.Positions = d.Positions
	o.Clip = d.Clip
	o.GPUMemory = &d.GPUMemory
	return o
}

// Bytes returns the memory of the device at a capacity, for batches of the wanted size.
// On a GPU, that includes the parameters.
func (d *Device[T]) Bytes(capacity, wanted int) int {
	if d.GPU != nil {
		return cuda.Bytes[T](d.GPU, d.Plan.Net, d.GPUOptionsFor(capacity), d.Plan.Optimizer.Rule())
	}
	bytes := cpu.Bytes[T](d.Plan.Net, d.OptionsFor(capacity))
	if capacity < wanted {
		bytes += batch.SplitBytes[T](d.Layout, d.Plan.MostTouched(wanted))
	}
	return bytes
}

// Compute backpropagates the loaded batch, and leaves its loss on the device until [Device.Check].
func (d *Device[T]) Compute(await func(n int)) {
	d.Backpropagate(await)
	d.unchecked++
}

// Check takes the losses up to the current step, from 1, and reports whether all so far were finite.
// It waits for a GPU.
func (d *Device[T]) Check(step int) (sound bool) {
	if d.unchecked > 0 {
		loss, finite := d.Loss()
		d.loss += loss
		if finite < d.unchecked {
			d.FailedAt = step - d.unchecked + finite + 1
		}
		d.unchecked = 0
	}
	return d.FailedAt == 0
}

// TakeLoss returns the rank's part of the loss since its last call, up to the current step.
func (d *Device[T]) TakeLoss(step int) float64 {
	d.Check(step)
	loss := d.loss
	d.loss = 0
	if group := d.Options.TensorParallel; group != nil && group.Index > 0 {
		return 0 // the group's first rank has the same
	}
	return loss
}
