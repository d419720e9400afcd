package train

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/batch"
	"github.com/convoy/convoy/mlp/data"
	"github.com/convoy/convoy/spmd"
)

// chooseDevice takes GPUs if every worker has one, and CPUs if none has.
func (j *job) chooseDevice() error {
	if j.deviceNote = fmt.Sprintf("cpu (%s)", simd.InUse()); j.Device == "cpu" {
		return j.checkForCPUs()
	}
	var absence error
	workers, first := max(j.team.Size()-1, 1), firstGPURank(j.team)
	if j.team.Rank() >= first {
		var err error
		j.gpu, err = findGPU(j.team)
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
		return j.checkForCPUs()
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

// firstGPURank is 1, unless rank 0 is alone.
func firstGPURank(team *spmd.Team) int { return min(team.Size()-1, 1) }

// findGPU returns a worker's. The workers of a node take its GPUs in turn.
func findGPU(team *spmd.Team) (gpu *cuda.GPU, err error) {
	user := team.Node().Rank()
	if slices.Contains(team.Nodes()[0], team.Rank()) {
		user -= firstGPURank(team) // rank 0 is on this node, and takes none
	}
	err = team.Busy(func() (err error) {
		gpu, err = cuda.Find(user)
		return err
	})
	return gpu, err
}

// tensor returns the precision of products on tensor cores, if one was asked for.
func (c *Config) tensor() string {
	if c.Precision == "tf32" || c.Precision == "bf16" {
		return c.Precision
	}
	return ""
}

// checkForCPUs refuses the settings that need a GPU.
func (j *job) checkForCPUs() error {
	if j.tensor() != "" {
		return fmt.Errorf("--precision %s needs a GPU, and the device is %s", j.Precision, j.deviceNote)
	}
	if j.Aggregate == ncclName {
		return fmt.Errorf("--aggregate nccl needs GPUs, and the device is %s", j.deviceNote)
	}
	return nil
}

// deviceOptions returns those that do not depend on the batch.
func (j *job) deviceOptions() kernels.Options {
	return kernels.Options{
		Threads: j.threads(j.team), Frozen: j.Freeze, Shared: j.Aggregate == "sharded" && !j.replicated() && !j.sparseGradient(),
		Decays: j.Optimizer.DecayFactors(j.net.Layers()), Rule: j.Optimizer.Rule(), Lazy: j.Optimizer.Lazy, Rank: j.LoRARank, Crew: j.crew,
	}
}

func (j *job) optionsFor(capacity int) kernels.Options {
	o := j.deviceOptions()
	o.Capacity, o.Entries = capacity, j.entries(capacity)
	return o
}

// entries returns room for those of this many training rows, or of any one row that a GPU scores.
func (j *job) entries(rows int) int {
	if j.data.Train.Sparse == nil {
		return 0
	}
	room := entriesOf(j.data.Train, rows)
	if set := j.watched(); set != nil && j.onGPUs {
		room = max(room, set.Sparse.Longest)
	}
	return j.net.Table.Bags * room
}

// entriesOf returns room for one bag of this many of a set's rows, unless they are unusually long. Any one row fits.
func entriesOf(set *data.Set, rows int) int {
	lists := set.Sparse
	usual := int(1.25*float64(rows)*float64(lists.Total)/float64(set.X.Rows)) + lists.Longest
	return max(min(rows*lists.Longest, usual, 1<<29), 1)
}

// touched returns about the most rows of the table that this many samples touch.
func (j *job) touched(samples int) int {
	if !j.sparseGradient() {
		return 0
	}
	return j.net.MostTouched(j.entries(samples))
}

// gpuWaits returns the options by which a GPU's device waits.
func gpuWaits(team *spmd.Team) cuda.Options {
	return cuda.Options{Wait: func(ready func() bool) { team.Wait("its GPU", ready) }, Busy: team.Busy}
}

func (t *trainer[T]) gpuOptions(capacity int) cuda.Options {
	o := gpuWaits(t.team)
	o.Options = t.optionsFor(capacity)
	o.Tensor = t.tensor()
	o.Positions = t.data.Schema.IsChess()
	o.GPUMemory = &t.gpuMemory
	if t.solo() || t.sumsOnGPUs {
		o.Clip = t.Optimizer.Clip
	}
	return o
}

func gpuSet(set *data.Set) cuda.Set { return cuda.Set{Samples: &set.Samples, Pass: new(set.InOrder())} }

// firstNote returns the first rank's text that is not empty, if there is one.
func firstNote(team *spmd.Team, own string) (rank int, text string) {
	for rank, text := range (node{Team: team}).Allgather([]byte(own)) {
		if len(text) > 0 {
			return rank, string(text)
		}
	}
	return 0, ""
}

// reportDistrust says, once, that a GPU's fast kernels have failed their trial.
func (t *trainer[T]) reportDistrust() {
	if !t.onGPUs || t.distrusts {
		return
	}
	if rank, cause := firstNote(t.team, cmp.Or(t.gpu, new(cuda.GPU)).Distrust); cause != "" {
		t.log.Warnf("rank %d uses the plain kernels, which are slower: %s", rank, cause)
		t.distrusts = true
	}
}

// describeKernels adds the first worker's to the note on the device.
func (t *trainer[T]) describeKernels() {
	own := ""
	if t.gpuDevice != nil {
		own = t.gpuDevice.Kernels()
	}
	_, names := firstNote(t.team, own)
	t.deviceNote += fmt.Sprintf(", with the %s kernels", names)
	t.reportDistrust()
}

func (t *trainer[T]) openDevice() error {
	open := func(capacity int) (kernels.Device[T], error) {
		return cpu.New(t.net, t.parameters, t.optionsFor(capacity))
	}
	if t.gpu != nil {
		sets := []cuda.Set{gpuSet(t.data.Train)}
		if set := t.watched(); set != nil && t.weightsOnGPUs() {
			sets = append(sets, gpuSet(set))
		}
		open = func(capacity int) (_ kernels.Device[T], err error) {
			t.gpuDevice, err = cuda.New(t.gpu, t.net, t.parameters, t.gpuOptions(capacity), sets...)
			return t.gpuDevice, err
		}
	}
	t.device = batch.NewDevice(t.layout, open)
	t.device.OnPart = t.team.KeepAlive
	if err := t.fit(); err != nil {
		return err
	}
	t.predict()
	if t.onGPUs {
		t.describeKernels()
	}
	return nil
}
