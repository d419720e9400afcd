package train

import (
	"cmp"
	"fmt"
	"time"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/spmd"
)

// lastGoodName is where a run that diverges leaves its weights.
const lastGoodName = "last-good.safetensors"

const bestPrefix = "best."

// An extra is an array that a checkpoint has beside the weights.
type extra[T any] struct {
	prefix string
	values []T
}

func (t *trainer[T]) extras() (all []extra[T]) {
	for _, e := range []extra[T]{{"moment1.", t.parameters.M}, {"moment2.", t.parameters.V}, {bestPrefix, t.best}} {
		if e.values != nil {
			all = append(all, e)
		}
	}
	if t.LoRARank > 0 {
		all = append(all, extra[T]{"", t.parameters.W})
	}
	return all
}

// save writes a checkpoint, unless the run has diverged.
func (t *trainer[T]) save() error {
	defer func(start time.Time) { t.saves, t.saving = t.saves+1, t.saving+time.Since(start) }(time.Now())
	t.keeper.Collect()
	broken := []float64{0}
	if t.team.Rank() == 0 {
		broken[0] = truth(!model.Finite(t.parameters.W) || !model.Finite(t.parameters.M) || !model.Finite(t.parameters.V))
	}
	if collectives.Allreduce(t.team, broken, broken, spmd.Sum); broken[0] > 0 {
		return t.diverged(t.state.Step, "a weight or its moment")
	}
	defer t.shedGarbage()
	return onRoot(t.team, func() error {
		if weights := t.netWeights(t.parameters.W); t.stored == nil {
			m, err := model.New(t.net, t.data.Schema, weights)
			if err != nil {
				return err
			}
			for _, e := range t.extras() {
				m.Tensors = append(m.Tensors, model.Unpack(t.layout, e.prefix, e.values)...)
			}
			t.stored = m
		}
		t.log.Debugf("checkpoint at step %d", t.state.Step)
		return t.folder.Save(&checkpoint.Checkpoint{Model: t.stored, State: t.state})
	})
}

func (t *trainer[T]) saveModel(name string, weights []T) error {
	m, err := model.New(t.net, t.data.Schema, t.netWeights(weights))
	if err != nil {
		return err
	}
	return m.Save(t.folder.Join(name))
}

// diverged keeps the latest weights if they are finite, and returns the error that ends the run.
// Checkpoints and an earlier model stay as they are.
func (t *trainer[T]) diverged(step int, what string) error {
	err := fmt.Errorf("training diverged at step %d: %s is not finite (NaN or infinite); try a lower --lr, or --clip, and look for extreme values in the data", step, what)
	t.keeper.Collect()
	return cmp.Or(onRoot(t.team, func() error {
		if !model.Finite(t.parameters.W) {
			return err
		}
		if failure := t.saveModel(lastGoodName, t.parameters.W); failure != nil {
			return fmt.Errorf("%w; %w", err, failure)
		}
		return fmt.Errorf("%w; the last finite weights are in %s", err, t.folder.Join(lastGoodName))
	}), err)
}
