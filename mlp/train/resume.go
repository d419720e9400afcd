package train

import (
	"errors"
	"fmt"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/loading"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/ranks"
)

// openFolder has rank 0 lock the output folder, and gives a state the run's settings.
// It returns on all ranks the checkpoint that the folder holds, if any.
func (j *job) openFolder(state *checkpoint.State, scalesRate bool) (_ *checkpoint.Checkpoint, err error) {
	if j.member != nil {
		state.Settings = j.member.settings
		return j.member.resumed, nil
	}
	state.Settings, err = j.identity(scalesRate)
	if err != nil {
		return nil, err
	}
	if err := loading.Agree(j.team, state.Settings); err != nil {
		return nil, err
	}
	content, err := ranks.FromRoot(j.team, func() ([]byte, error) { return j.lockFolder(state.Settings) })
	if err != nil {
		return nil, err
	}
	path, _ := ranks.FromRoot(j.team, func() ([]byte, error) { return []byte(j.folder.Path), nil })
	j.Out = string(path)
	if len(content) == 0 {
		return nil, nil
	}
	return checkpoint.Parse(j.Out, content)
}

// lockFolder returns the content of the folder's checkpoint, or nil if the run is new.
func (j *job) lockFolder(settings []checkpoint.Setting) (content []byte, err error) {
	j.folder, err = checkpoint.Open(j.Out)
	if err != nil {
		return nil, err
	}
	fixed := slices.DeleteFunc(slices.Clone(settings), j.mayChange)
	content, err = j.folder.Resume(fixed, SummaryName, metrics.TableName, metrics.PageName, metrics.TraceName)
	for _, warning := range j.folder.Warnings {
		j.log.Warn(warning)
	}
	if mismatch, ok := errors.AsType[*checkpoint.MismatchError](err); ok {
		if flag := changeableFlag(mismatch.Was.Name); flag != "" {
			err = fmt.Errorf("%w, or add --change %s to go on with the new value", err, flag)
		}
	}
	return content, err
}

func (j *job) closeFolder() {
	if j.folder != nil {
		j.folder.Close()
	}
}

// resume takes up the state of a checkpoint.
func (t *trainer[T]) resume(state checkpoint.State) error {
	if err := t.checkEarlierRun(t.Out, state.Settings); err != nil {
		return err
	}
	current := t.state.Settings
	t.state = state
	t.firstStep = state.Step
	t.applyChanges(&t.state, current)
	t.checkMendedData(current)
	t.request.ResumedBatch = state.Batch
	t.adoptPlan()
	last := t.schedule.LastStep
	most := last
	if t.streamed != nil { // whose last step is only an estimate
		most = t.schedule.MostSteps
	}
	if state.Step+len(state.Unfinished) > most || t.position().Samples > t.schedule.MostSamples {
		return fmt.Errorf("%s holds a run of %d steps, and this one ends at %d; "+
			"choose another --out, or more --epochs or --steps", t.Out, state.Step, last)
	}
	if t.member == nil {
		t.log.Infof("resuming %s at step %d of %d", t.Out, state.Step, last)
	}
	return nil
}

// fillParameters gives all ranks the same weights, and their part of the optimiser's state.
func (t *trainer[T]) fillParameters(resumed *checkpoint.Checkpoint) error {
	parameters := &t.device.Parameters
	parameters.State = t.store.Parameters()
	if t.Patience > 0 {
		t.best = simd.Alloc[T](t.device.Layout.Size)
	}
	t.openAverage()
	if t.LoRARank > 0 {
		parameters.Base = simd.Alloc[T](t.whole.Size)
		t.merged = simd.Alloc[T](t.whole.Size)
	}
	borrowsWeights, borrowsMoments := t.store.Borrows()
	err := t.team.Busy(func() error {
		if t.LoRARank > 0 {
			if err := t.initialise(t.whole, parameters.Base); err != nil {
				return err
			}
		}
		switch {
		case resumed != nil:
			return t.restore(resumed.Model, borrowsWeights, borrowsMoments)
		case borrowsWeights:
			return nil
		}
		return t.initialise(t.device.Layout, parameters.W)
	})
	if err != nil {
		return err
	}
	t.store.Begin()
	return nil
}

// restore fills from a checkpoint the arrays that are this rank's to fill.
func (t *trainer[T]) restore(stored *model.Model, borrowsWeights, borrowsMoments bool) error {
	var arrays []namedArray[T]
	if !borrowsWeights {
		arrays = append(arrays, namedArray[T]{"", t.device.Parameters.W})
	}
	if !borrowsMoments {
		arrays = append(arrays, t.moments()...)
	}
	if t.best != nil {
		arrays = append(arrays, namedArray[T]{bestPrefix, t.best})
	}
	if t.average != nil {
		arrays = append(arrays, namedArray[T]{averagePrefix, t.averaged})
	}
	for _, a := range arrays {
		if err := model.Pack(stored, t.device.Layout, a.prefix, a.values); err != nil {
			return fmt.Errorf("the checkpoint in %s: %w", t.Out, err)
		}
	}
	if t.average != nil {
		copy(t.average.Values, t.averaged[t.average.Lo:])
	}
	return nil
}

// initialise fills weights from --init, or else from the seed.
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
			if t.init == nil {
				model.CountMaterial(t.net, layout, l, weights)
			}
		case l == 0 && t.Data != "":
			model.Initialise(layout, l, t.Seed, model.HalfGlorot, weights)
		default:
			model.Initialise(layout, l, t.Seed, model.Glorot, weights)
		}
	}
	return nil
}
