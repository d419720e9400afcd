package train

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/backlog"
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
	t.renewSettings(current)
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
	if t.plan.Defers {
		layout := t.device.Layout
		t.backlog = backlog.Open(t.team.Node(), parameters, layout, t.device.Options.Spans(t.net, layout))
	}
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
	next := t.Optimizer.Step(t.state.Step, t.Optimizer.Rate, 1)
	err := backlog.Restore(t.backlog, stored, t.device.Layout, t.device.Parameters.State, !borrowsMoments, &next)
	if err != nil {
		return fmt.Errorf("the checkpoint in %s: %w", t.Out, err)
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

// lastGoodName is where a run that diverges leaves its weights.
const lastGoodName = "last-good.safetensors"

const bestPrefix = "best."

// A namedArray is in the device's layout, and a checkpoint has it under a prefix.
type namedArray[T any] struct {
	prefix string
	values []T
}

// moments returns those that the rank has.
func (t *trainer[T]) moments() []namedArray[T] {
	p := &t.device.Parameters
	all := []namedArray[T]{{"moment1.", p.M}, {"moment2.", p.V}}
	return slices.DeleteFunc(all, func(a namedArray[T]) bool { return a.values == nil })
}

func (t *trainer[T]) saveDue() bool {
	return t.CheckpointEvery > 0 && time.Since(t.savedAt) >= t.CheckpointEvery
}

// save writes a checkpoint, unless the run has diverged.
func (t *trainer[T]) save() error {
	start := time.Now()
	hide := t.backlog.Show()
	t.store.Collect()
	t.collectAverage()
	p := &t.device.Parameters
	finite := t.team.Rank() > 0 || (model.Finite(p.W) && model.Finite(p.M) && model.Finite(p.V))
	if !ranks.All(t.team, finite) {
		return t.diverged(t.state.Step, "a weight or its moment")
	}
	err := ranks.OnRoot(t.team, t.writeCheckpoint)
	if err != nil {
		return err
	}
	hide()
	t.budget.ShedGarbage()
	t.savedAt = time.Now()
	t.saves++
	t.saveTime += t.savedAt.Sub(start)
	return nil
}

func (t *trainer[T]) writeCheckpoint() error {
	weights := t.netWeights(t.device.Parameters.W)
	if t.saved == nil {
		m, err := model.New(t.net, t.data.Schema, weights)
		if err != nil {
			return err
		}
		extras := t.moments()
		if t.best != nil {
			extras = append(extras, namedArray[T]{bestPrefix, t.best})
		}
		if t.average != nil {
			extras = append(extras, namedArray[T]{averagePrefix, t.averaged})
		}
		if t.LoRARank > 0 {
			extras = append(extras, namedArray[T]{"", t.device.Parameters.W})
		}
		for _, a := range extras {
			m.Tensors = append(m.Tensors, model.Unpack(t.device.Layout, a.prefix, a.values)...)
		}
		t.saved = m
	}
	t.log.Debugf("checkpoint at step %d", t.state.Step)
	m := *t.saved
	m.Tensors = slices.Concat(m.Tensors, t.backlog.Tensors())
	c := &checkpoint.Checkpoint{Model: &m, State: t.state}
	if t.member != nil {
		return t.member.save(c)
	}
	return t.folder.Save(c)
}

// modelOf returns the model that has some trained weights.
func (t *trainer[T]) modelOf(weights []T) (*model.Model, error) {
	return model.New(t.net, t.data.Schema, t.netWeights(weights))
}

func (t *trainer[T]) saveModel(name string, weights []T) error {
	m, err := t.modelOf(weights)
	if err != nil {
		return err
	}
	return m.Save(t.folder.Join(name))
}

// diverged keeps the latest weights if they are finite, and returns the error that ends the run.
// Checkpoints and an earlier model stay as they are.
func (t *trainer[T]) diverged(step int, what string) error {
	err := fmt.Errorf("training diverged at step %d: %s is not finite (NaN or infinite); "+
		"try a lower --lr, or --clip, and look for extreme values in the data", step, what)
	t.backlog.Show() // for good
	t.store.Collect()
	onRoot := ranks.OnRoot(t.team, func() error {
		weights := t.device.Parameters.W
		if t.member != nil || !model.Finite(weights) {
			return err
		}
		if failure := t.saveModel(lastGoodName, weights); failure != nil {
			return fmt.Errorf("%w; %w", err, failure)
		}
		return fmt.Errorf("%w; the last finite weights are in %s", err, t.folder.Join(lastGoodName))
	})
	return cmp.Or(onRoot, err)
}
