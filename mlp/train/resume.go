package train

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/checkpoint"
	"github.com/convoy/convoy/mlp/internal/model"
)

// restore fills the rank's arrays from the checkpoint, or else from --init or the seed.
func (t *trainer[T]) restore() (err error) {
	if t.LoRARank > 0 {
		if err := t.initialise(t.whole, t.parameters.Base); err != nil {
			return err
		}
	}
	borrows := t.team.Node().Rank() > 0 && !t.replicated() || t.team.Rank() > 0 && t.Mode == "hogwild" // another rank's weights
	switch {
	case borrows:
	case t.resumed != nil:
		err = model.Pack(t.resumed.Model, t.layout, "", t.parameters.W)
	default:
		return t.initialise(t.layout, t.parameters.W)
	}
	for _, e := range t.extras() {
		if t.resumed != nil && err == nil && e.prefix != "" && (!borrows || !t.sparseGradient() && t.crew == nil || e.prefix == bestPrefix) {
			err = model.Pack(t.resumed.Model, t.layout, e.prefix, e.values)
		}
	}
	if err != nil {
		return fmt.Errorf("the checkpoint in %s: %w", t.Out, err)
	}
	return nil
}

func (t *trainer[T]) initialise(layout *kernels.Layout, weights []T) error {
	for l, shape := range layout.Shapes {
		switch {
		case shape.Unbiased:
			model.Initialise(layout, l, t.Seed, model.Adapter, weights)
		case t.init != nil && !slices.Contains(t.Reinit, l):
			if err := model.PackShape(t.init, layout, l, "", weights); err != nil {
				return fmt.Errorf("--init: %s: %w", t.Init, err)
			}
		case t.data.Schema.IsChess():
			model.Initialise(layout, l, t.Seed, model.He, weights)
		case l == 0 && t.Data != "":
			model.Initialise(layout, l, t.Seed, model.HalfGlorot, weights)
		default:
			model.Initialise(layout, l, t.Seed, model.Glorot, weights)
		}
	}
	return nil
}

// open has rank 0 lock the folder, and all ranks take up its checkpoint if it has one.
func (j *job) open() (err error) {
	if j.state.Settings, err = j.identity(); err != nil {
		return err
	}
	if err := agree(j.team, j.state.Settings); err != nil {
		return err
	}
	content, err := fromRoot(j.team, func() (content []byte, err error) {
		if j.folder, err = checkpoint.Open(j.Out); err != nil {
			return nil, err
		}
		content, err = j.folder.Resume(j.state.Settings, SummaryName, metricsName, lossPageName, traceName)
		for _, warning := range j.folder.Warnings {
			j.log.Warn(warning)
		}
		return content, err
	})
	if err != nil {
		return err
	}
	path, _ := fromRoot(j.team, func() ([]byte, error) { return []byte(j.folder.Path), nil })
	if j.Out = string(path); len(content) == 0 {
		return nil
	}
	if j.resumed, err = checkpoint.Parse(j.Out, content); err != nil {
		return err
	}
	j.state, j.firstStep = j.resumed.State, j.resumed.Step
	if j.Batch = cmp.Or(j.state.Batch, j.Batch); j.state.Samples <= j.mostSamples {
		j.countSteps()
	}
	if j.state.Step+len(j.state.Unfinished) > j.lastStep || j.state.Samples > j.mostSamples {
		return fmt.Errorf("%s holds a run of %d steps, and this one ends at %d; choose another --out, or more --epochs or --steps", j.Out, j.state.Step, j.lastStep)
	}
	j.log.Infof("resuming %s at step %d of %d", j.Out, j.state.Step, j.lastStep)
	return nil
}

func (j *job) close() {
	if j.folder != nil {
		j.folder.Close()
	}
}
