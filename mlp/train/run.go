// Package train trains, evaluates and applies multilayer perceptrons on the ranks of an [spmd] job.
//
// Its functions are collective: all ranks of the world call them alike. An error may be
// one rank's alone, so return it from the function given to [spmd.Run], which ends the job.
package train

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.uber.org/zap"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/batch"
	"github.com/convoy/convoy/mlp/checkpoint"
	"github.com/convoy/convoy/mlp/data"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/spmd"
)

// A job is the part of a run that does not depend on the precision.
type job struct {
	Config
	team *spmd.Team
	log  *zap.SugaredLogger

	onGPUs     bool
	gpu        *cuda.GPU // this rank's
	deviceNote string
	readings   cuda.Utilisation

	data         *data.Dataset
	legacyRules  bool // the run was started by one of the first two releases, and keeps its defaults
	loadSeconds  float64
	init         *model.Model
	initChecksum string
	net          kernels.Net
	firstStep    int // taken before this job
	course

	choosesWay   bool         // no aggregation was asked for
	rootShare    float64      // of a batch
	rootTakesAll bool         // of even the largest
	shares       batch.Shares // with --balance
	crew         *kernels.Crew
	tuner        *batch.Tuner // with --batch auto

	folder  *checkpoint.Folder // on rank 0
	resumed *checkpoint.Checkpoint
	state   checkpoint.State
}

// Run trains a model, and leaves it in the output folder with a checkpoint and reports.
// If the folder has a checkpoint of the same run, it goes on from there.
//
// When ctx ends on any rank, Run writes a checkpoint and returns a summary marked Stopped.
func Run(ctx context.Context, world *spmd.Team, config Config) (*Summary, error) {
	j := &job{Config: config, team: world, log: config.logger(world)}
	if err := j.Validate(world.Size()); err != nil {
		return nil, err
	}
	if err := agree(world, j.shared()); err != nil {
		return nil, err
	}
	j.warnOfThreads(world)
	j.DedicatedRoot = j.DedicatedRoot || j.asynchronous()
	if err := j.chooseDevice(); err != nil {
		return nil, err
	}
	if err := j.load(); err != nil {
		return nil, err
	}
	defer j.data.Close()
	if err := j.plan(); err != nil {
		return nil, err
	}
	if j.Precision == "f64" {
		return train[float64](ctx, j)
	}
	return train[float32](ctx, j)
}

// readModel has rank 0 read, for all, a model file or the newest weights in a run's folder.
func (c *Common) readModel(team *spmd.Team, path string) ([]byte, error) {
	return fromRoot(team, func() ([]byte, error) {
		content, unfinished, err := checkpoint.ReadNewest(path)
		if unfinished && err == nil {
			c.logger(team).Warnf("the run in %s has not finished, so its newest checkpoint is used", path)
		}
		return content, err
	})
}

// plan settles the network and the number of steps.
func (j *job) plan() error {
	if err := j.chooseNet(); err != nil {
		return err
	}
	if j.Patience > 0 && j.watched() == nil {
		return errors.New("--patience needs held-out rows, and there are none; raise --val-split")
	}
	j.planCourse()
	if j.choosesWay = j.Aggregate == ""; j.choosesWay {
		j.chooseAggregation(j.suitsCrew())
	}
	return nil
}

func (j *job) chooseAggregation(crew bool) {
	switch j.crew = nil; {
	case crew:
		j.Aggregate, j.crew = crewName, &kernels.Crew{Index: j.team.Rank(), Size: j.team.Size()}
	case j.sparseGradient() && !j.onGPUs && !j.asynchronous():
		j.Aggregate = "sharded"
	default:
		j.Aggregate = "root"
	}
}

// Shape writes a network's widths as 784-256-10.
func Shape(widths []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(widths), "[]"), " ", "-")
}
