// Package loading has the steps by which a job's ranks read data and models, for training and prediction alike.
package loading

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// A node is the ranks that load one copy of the data.
type node struct {
	*spmd.Team
	threads int
}

func (n node) Cores() int                      { return n.threads }
func (n node) Allgather(block []byte) [][]byte { return ranks.GatherBytes(n.Team, block) }

// Group returns the team's ranks that load with the caller, which has so many threads.
func Group(team *spmd.Team, threads int) dataset.Group { return node{team.Node(), threads} }

// ReadModel has rank 0 read, for all, a model file or the newest weights in a run's folder.
func ReadModel(team *spmd.Team, log *zap.SugaredLogger, path string) ([]byte, error) {
	return ranks.FromRoot(team, func() ([]byte, error) {
		content, unfinished, err := checkpoint.ReadNewest(path)
		if unfinished && err == nil {
			log.Warnf("the run in %s has not finished, so its newest checkpoint is used", path)
		}
		return content, err
	})
}

// Log says what was decided of a data set, and what may be wrong.
func Log(log *zap.SugaredLogger, d *dataset.Dataset) {
	for _, note := range d.Notes {
		log.Info(note)
	}
	for _, warning := range d.Warnings {
		log.Warn(warning)
	}
}

// CannotStream refuses data that must be streamed, and otherwise warns that it will be mapped from a file.
func CannotStream(log *zap.SugaredLogger, s dataset.Streaming, obstacle string) error {
	if s.Use != nil {
		return fmt.Errorf("the data cannot be streamed: %s", obstacle)
	}
	log.Warnf("the data does not fit in memory, and cannot be streamed: %s", obstacle)
	return nil
}

// Agree fails on a rank whose settings are not rank 0's.
func Agree(team *spmd.Team, own []checkpoint.Setting) error {
	first, err := ranks.ValueFromRoot(team, func() []checkpoint.Setting { return own })
	if err != nil {
		return err
	}
	if was, is, differs := checkpoint.Difference(first, own); differs {
		return fmt.Errorf("ranks disagree: %s is %s on rank 0, but %s on rank %d",
			was.Name, was.Value, is.Value, team.Rank())
	}
	team.Barrier()
	return nil
}
