package backlog

import (
	"errors"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/tensors"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/model"
)

// A checkpoint's weights are the latest, so that it is a model like any other. The table's moments are those of each
// row's last step, and these tensors have the rest.
const (
	weightsPrefix = "backlog."
	stampsName    = "backlog.stamps"
	stepsName     = "backlog.steps"
)

// stepFields is the numbers that a stored step has.
const stepFields = 8

func encode(s *simd.Step) []float64 {
	return []float64{float64(s.Rule), float64(s.Number), s.Rate, s.Decay, s.Shrink, s.Beta1, s.Beta2, s.Epsilon}
}

func decode(f []float64) simd.Step {
	return simd.Step{
		Rule: simd.Rule(f[0]), Number: int(f[1]), Rate: f[2], Decay: f[3], Shrink: f[4],
		Beta1: f[5], Beta2: f[6], Epsilon: f[7],
	}
}

// tableOnly returns the layout without its dense layers.
func tableOnly(layout *kernels.Layout) *kernels.Layout {
	return &kernels.Layout{Shapes: layout.Shapes[:1], Layers: layout.Layers[:1], Size: layout.Table().End()}
}

// Tensors returns those that a checkpoint needs, on a node's first rank. The weights must be shown.
func (k *Keeper[T]) Tensors() []tensors.Tensor {
	if k.upToDate() {
		return nil
	}
	b := k.backlog
	var steps []float64
	for i := range b.Steps {
		steps = append(steps, encode(&b.Steps[i])...)
	}
	return append(model.Unpack(tableOnly(k.layout), weightsPrefix, k.stale),
		tensors.Tensor{
			Name: stampsName, Element: simd.Int32, Shape: []int{len(b.Stamps)}, Bytes: simd.As[byte](b.Stamps),
		},
		tensors.Tensor{
			Name: stepsName, Element: simd.Float64, Shape: []int{len(b.Steps), stepFields}, Bytes: simd.As[byte](steps),
		})
}

// read returns a checkpoint's steps and stamps, if it has any.
func read(stored *model.Model, rows int) (steps []simd.Step, stamps []int32, err error) {
	stepsTensor, stampsTensor := stored.Find(stepsName), stored.Find(stampsName)
	if stepsTensor == nil {
		return nil, nil, nil
	}
	hasSteps := stepsTensor.Element == simd.Float64 && len(stepsTensor.Shape) == 2 &&
		stepsTensor.Shape[0] > 0 && stepsTensor.Shape[1] == stepFields
	hasStamps := stampsTensor != nil && stampsTensor.Element == simd.Int32 &&
		slices.Equal(stampsTensor.Shape, []int{rows})
	if !hasSteps || !hasStamps {
		return nil, nil, errors.New("its backlog does not fit its table")
	}
	for fields := range slices.Chunk(simd.As[float64](stepsTensor.Bytes), stepFields) {
		steps = append(steps, decode(fields))
	}
	return steps, simd.As[int32](stampsTensor.Bytes), nil
}

// Restore takes up a checkpoint's backlog, once the state has its weights and moments. Only a rank that has filled
// the moments changes the state. If the run has no keeper now, or its next step has other betas, the rows are settled.
func Restore[T simd.Float](
	k *Keeper[T], stored *model.Model, layout *kernels.Layout, state simd.State[T], fills bool, next *simd.Step,
) error {
	table := layout.Table()
	steps, stamps, err := read(stored, table.Rows)
	if err != nil {
		return err
	}
	if steps != nil && k != nil && steps[0].Beta1 == next.Beta1 && steps[0].Beta2 == next.Beta2 {
		k.replay(steps)
		if !fills {
			return nil
		}
		copy(k.backlog.Stamps, stamps)
		return model.Pack(stored, tableOnly(layout), weightsPrefix, state.W)
	}
	if !fills {
		return nil
	}
	if steps != nil && state.M != nil {
		settleMoments(steps, stamps, state, table)
	}
	if k != nil {
		k.backlog.Stamp(&state)
	}
	return nil
}

func settleMoments[T simd.Float](steps []simd.Step, stamps []int32, state simd.State[T], table kernels.Panel) {
	b := kernels.NewBacklog[T](slices.Clone(stamps), table.Stride)
	for _, step := range steps {
		b.Append(step)
	}
	state.W = simd.Alloc[T](table.End()) // since the true ones are the latest already
	b.Settle(simd.NewUnit[T](simd.InUse()), &state, 0, table.Rows)
}
