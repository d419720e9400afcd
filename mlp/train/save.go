package train

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/ranks"
)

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
	t.store.Collect()
	t.collectAverage()
	p := &t.device.Parameters
	finite := t.team.Rank() > 0 || (model.Finite(p.W) && model.Finite(p.M) && model.Finite(p.V))
	if !ranks.All(t.team, finite) {
		return t.diverged(t.state.Step, "a weight or its moment")
	}
	err := ranks.OnRoot(t.team, t.writeCheckpoint)
	t.budget.ShedGarbage()
	t.savedAt = time.Now()
	t.saves++
	t.saveTime += t.savedAt.Sub(start)
	return err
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
	c := &checkpoint.Checkpoint{Model: t.saved, State: t.state}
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
