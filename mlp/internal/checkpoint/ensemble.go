package checkpoint

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/convoy/convoy/internal/tensors"
	"github.com/convoy/convoy/mlp/internal/model"
)

// Encode returns the content of the checkpoint's file.
func (c *Checkpoint) Encode() ([]byte, error) {
	var content bytes.Buffer
	err := c.write(&content)
	return content.Bytes(), err
}

// Join returns the checkpoint of an ensemble, from its own state and its members' checkpoints.
// A member that has not begun is nil, and is not in the model. At least one must have begun.
func Join(state State, members []*Checkpoint) *Checkpoint {
	isTrailer := func(t tensors.Tensor) bool { return t.Name == stateName || t.Name == checksumName }
	var begun []*model.Model
	state.Members = make([]*State, len(members))
	for i, c := range members {
		if c == nil {
			continue
		}
		c.Tensors = slices.DeleteFunc(c.Tensors, isTrailer)
		begun = append(begun, c.Model)
		state.Members[i] = &c.State
	}
	return &Checkpoint{Model: model.Join(begun), State: state}
}

// Split is the reverse of [Join], for an ensemble of so many members.
func (c *Checkpoint) Split(count int) ([]*Checkpoint, error) {
	models := c.Model.Members()
	begun := slices.DeleteFunc(slices.Clone(c.State.Members), func(s *State) bool { return s == nil })
	if len(c.State.Members) != count || len(begun) != len(models) {
		return nil, fmt.Errorf("it is not of a run with --folds %d", count)
	}
	members := make([]*Checkpoint, count)
	for i, state := range c.State.Members {
		if state != nil {
			members[i] = &Checkpoint{Model: models[0], State: *state}
			models = models[1:]
		}
	}
	return members, nil
}
