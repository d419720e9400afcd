package train

import (
	"fmt"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/mlp/internal/ranks"
)

// settleBF16 has a run on CPUs compute in float32, unless all of them can use bf16. It is collective.
func (j *job) settleBF16() {
	own := ""
	if err := simd.CheckBF16(); err != nil {
		own = err.Error()
	}
	if rank, reason := ranks.FirstText(j.team, own); reason != "" {
		j.log.Warnf("--precision bf16: computing in float32, since on rank %d %s", rank, reason)
		j.Precision = "f32"
	}
}

func (j *job) bf16OnCPUs() bool { return j.Precision == "bf16" && !j.devices.OnGPUs }

// bf16Layers returns those that the plan's CPUs compute in bf16. All ranks choose alike.
func (t *trainer[T]) bf16Layers() []int {
	if !t.bf16OnCPUs() {
		return nil
	}
	samples := t.plan.Schedule.FullBatch()
	o := kernels.Options{Threads: t.plan.Cluster.Threads, Frozen: t.Freeze, LoRARank: t.LoRARank}
	if t.traits.WholeBatch {
		o.Threads = t.team.Size()
	} else if !t.plan.Asynchronous {
		samples /= t.plan.Sharers(samples)
	}
	return cpu.BF16Layers(t.net, o, samples)
}

// precision returns the one that the run computes in.
func (t *trainer[T]) precision() string {
	if t.bf16OnCPUs() && t.device.Options.BF16.Layers == nil {
		return "f32"
	}
	return t.Precision
}

// describeBF16 logs which layers a run on CPUs computes in bf16.
func (t *trainer[T]) describeBF16() {
	if !t.bf16OnCPUs() {
		return
	}
	what := "computing in float32, since "
	switch layers := t.device.Options.BF16.Layers; {
	case layers != nil:
		what = fmt.Sprintf("layers %v compute in bf16 (%s), and any others in float32", layers, simd.BF16InUse())
	case t.LoRARank > 0 || t.net.Viewed():
		what += "rounding would spoil weights that are adapted, shared or quantised"
	default:
		what += "no layer would be quicker in bf16 at this batch"
	}
	t.log.Info("--precision bf16: " + what)
}
