// Package train trains, evaluates and applies multilayer perceptrons on the ranks of an [spmd] job.
//
// Its functions are collective: all ranks of the world call them alike. An error may be
// one rank's alone, so return it from the function given to [spmd.Run], which ends the job.
package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.uber.org/zap"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/internal/apply"
	"github.com/convoy/convoy/mlp/internal/async"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/device"
	"github.com/convoy/convoy/mlp/internal/loading"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// A job is what a run has settled before it knows its precision: its devices, its data and its network.
type job struct {
	Config
	team    *spmd.Team
	log     *zap.SugaredLogger
	devices device.Choice

	stored       []checkpoint.Setting // those of the checkpoint in the output folder, if it has one
	preset       *preset              // the table's defaults, if they apply
	data         *dataset.Dataset
	streamed     *streaming // if it is set, the training set is only a sample
	loadSeconds  float64
	init         *model.Model
	initChecksum string
	net          kernels.Net

	// A run has a folder, on rank 0, or else it is a member of one that has.
	folder *checkpoint.Folder
	member *member
}

// Run trains a model, and leaves it in the output folder with a checkpoint and reports.
// If the folder has a checkpoint of the same run, it goes on from there.
//
// When ctx ends on any rank, Run writes a checkpoint and returns a summary marked Stopped.
func Run(ctx context.Context, world *spmd.Team, config Config) (*Summary, error) {
	for {
		j := &job{Config: config, team: world, log: config.logger(world)}
		summary, err := j.run(ctx)
		if !errors.Is(err, errMoreClasses) {
			return summary, err
		}
		config.Out = j.Out
	}
}

func (j *job) run(ctx context.Context) (*Summary, error) {
	world := j.team
	if err := j.Validate(world.Size()); err != nil {
		return nil, err
	}
	if err := loading.Agree(world, j.shared()); err != nil {
		return nil, err
	}
	j.warnOfThreads(world)
	if err := j.chooseDevices(); err != nil {
		return nil, err
	}
	if err := j.load(); err != nil {
		return nil, err
	}
	defer j.data.Close()
	if err := j.chooseNet(); err != nil {
		return nil, err
	}
	if j.Folds > 1 && j.Precision == "f64" {
		return j.trainFolds[float64](ctx)
	} else if j.Folds > 1 {
		return j.trainFolds[float32](ctx)
	}
	if j.Patience > 0 && j.watched() == nil {
		return nil, errors.New("--patience needs held-out rows, and there are none; raise --val-split")
	}
	if j.Precision == "f64" {
		return j.train[float64](ctx)
	}
	return j.train[float32](ctx)
}

// chooseDevices also refuses, on CPUs, the settings that need a GPU.
func (j *job) chooseDevices() (err error) {
	j.devices, err = device.Choose(j.team, j.Device, j.log)
	switch {
	case err != nil || j.devices.OnGPUs:
		return err
	case j.Precision == "tf32":
		return fmt.Errorf("--precision %s needs a GPU, and the device is %s", j.Precision, j.devices.Note)
	case j.aggregate().NeedsGPUs:
		return fmt.Errorf("--aggregate %s needs GPUs, and the device is %s", j.Aggregate, j.devices.Note)
	case j.Precision == "bf16":
		j.settleBF16()
	}
	return nil
}

// request returns what the run's plan depends on. It is collective.
func (j *job) request[T simd.Float]() plan.Request {
	hasOneCore := j.threads(j.team) == 1 && !j.team.Crowded()
	r := plan.Request{
		Settings: plan.Settings{
			Net:           j.net,
			Element:       simd.ElementOf[T](),
			Optimizer:     j.Optimizer,
			Frozen:        j.Freeze,
			LoRARank:      j.LoRARank,
			Batch:         j.Batch,
			Batching:      j.Batching,
			Epochs:        j.Epochs,
			Steps:         j.Steps,
			Patience:      j.Patience,
			Averages:      j.Average > 0,
			Aggregate:     j.Aggregate,
			Asynchronous:  j.asynchronous(),
			DedicatedRoot: j.DedicatedRoot,
			BF16Wire:      j.Wire == "bf16",
			LegacyRules:   j.legacyRules(),
		},
		Data: plan.Data{Rows: j.rows(), BuiltIn: j.Data == ""},
		Cluster: plan.Cluster{
			Ranks:       j.team.Size(),
			Nodes:       len(j.team.Nodes()),
			Threads:     collectives.AllreduceValue(j.team, j.threads(j.team), spmd.Min),
			OneCoreEach: ranks.All(j.team, hasOneCore),
			GPUs:        j.devices.OnGPUs,
			MostPeers:   cuda.MostPeers,
		},
	}
	if r.Asynchronous {
		r.Pushing = async.Pushing(j.Asynchrony)
	}
	if j.data.Train.Sparse != nil {
		r.Data.Lists = plan.ListsOf(&j.data.Train.Samples)
		r.Data.Lists.Touched = j.touchedRows
		if set := j.watched(); set != nil {
			r.Data.Lists.LongestScored = set.Sparse.Longest
		}
	}
	if j.streamed != nil {
		j.describeStream(&r.Data)
	}
	return r
}

// touchedRows implements [plan.Lists.Touched].
func (j *job) touchedRows(n, entries int) int {
	options := kernels.Options{Capacity: n, Entries: entries, Threads: 1}
	selection := kernels.NewSelection[float32](j.net, &options, nil)
	order := j.orderOf(0, 0)
	chosen := selection.Choose(&j.data.Train.Samples, &order, min(n, j.data.Train.Rows()))
	selection.Expand(j.data.Train.Sparse, 0, chosen, nil)
	selection.Invert(0, 1, func(int) {})
	return len(selection.Touched)
}

// orderOf returns the order of an epoch, from 0, starting at a position.
func (j *job) orderOf(epoch, start int) sampler.Order {
	order := j.data.Train.InOrder()
	if j.Shuffle {
		order = j.data.Train.Shuffled(j.Seed, epoch)
	}
	order.Start = start
	return order
}

// watched returns the set that is scored after each epoch, or nil.
func (j *job) watched() *sampler.Set { return cmp.Or(j.data.Validation, j.data.Test) }

// warnOfThreads names the first rank that is to run more threads than it has cores. It is collective.
func (c *Common) warnOfThreads(team *spmd.Team) {
	type load struct{ threads, cores int }
	own := load{c.threads(team), team.Cores()}
	rank, found := ranks.First(team, own.threads > own.cores)
	if found {
		theirs := collectives.BroadcastValue(team, own, rank)
		c.logger(team).Warnf("--threads is %d, but rank %d's share of the cores that it is bound to is %d, "+
			"so its threads take turns; lower --threads, or give it more cores, as with mpirun --bind-to none "+
			"or srun --cpus-per-task", theirs.threads, rank, theirs.cores)
	}
}

// Evaluate scores the model in a folder or file on the data.
// Of an IDX folder or npz file with a test set, it takes that.
func Evaluate(world *spmd.Team, path string, c Common) (Metrics, error) {
	s, err := c.settle(world)
	if err != nil {
		return Metrics{}, err
	}
	return apply.Evaluate(world, path, s)
}

// Predict writes, on rank 0, a CSV header and then a row for each row of the data: its
// class, or its targets in their own units. With probabilities, each class's follows.
// The data's columns that are named in keep come first, as they were written.
func Predict(world *spmd.Team, path string, c Common, probabilities bool, w io.Writer, keep ...string) error {
	s, err := c.settle(world, settings("--keep", keep)...)
	if err != nil {
		return err
	}
	err = apply.Predict(world, path, s, probabilities, w, keep)
	if errors.Is(err, apply.ErrNoClasses) {
		return UsageError{err}
	}
	return err
}

// settle checks the settings of Evaluate or Predict, and that the ranks agree on them and on some more.
func (c *Common) settle(world *spmd.Team, more ...checkpoint.Setting) (apply.Settings, error) {
	if err := c.validate(); err != nil {
		return apply.Settings{}, err
	}
	if err := loading.Agree(world, slices.Concat(more, c.shared(), settings("--device", c.Device))); err != nil {
		return apply.Settings{}, err
	}
	c.warnOfThreads(world)
	return apply.Settings{
		Source:    c.source(false),
		Streaming: c.streaming(world),
		Device:    c.Device,
		Threads:   c.threads(world),
		Memory:    c.memory(),
		Log:       c.logger(world),
	}, nil
}
