// Package checkpoint stores a run so that it can go on exactly where it was.
//
// A checkpoint is a model file with more tensors: the optimiser's moments, the best
// weights so far, the [State] as JSON, and last a CRC-32C of the file with that tensor zeroed.
package checkpoint

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/tensors"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/quality"
)

// A State is how far a run has come. The order of the data is a function of
// the seed and the epoch, so Step and Samples also give the position and the random state.
type State struct {
	Settings []Setting `json:"settings"`
	Step     int       `json:"step"`
	Samples  int       `json:"samples"`
	Seconds  float64   `json:"seconds"`

	// Place is the position of a run that streams, whose windows have numbers of rows that nobody knows beforehand.
	Place sampler.Place `json:"place,omitzero"`

	// EpochLoss covers the current epoch, and EarlyLoss the part of it that the summary leaves out.
	EpochLoss Tally   `json:"epoch_loss"`
	EarlyLoss Tally   `json:"early_loss"`
	History   []Epoch `json:"history"`
	Curve     []Point `json:"curve"`
	BestEpoch int     `json:"best_epoch"` // from 1; 0 if no best weights are kept

	// In an asynchronous run, Step counts the batches done, in any order. Unfinished lists those
	// before the last of them that are not, and Updates counts the optimiser's steps.
	Unfinished []int `json:"unfinished,omitempty"`
	Updates    int   `json:"updates,omitempty"`

	// Batch is the one that --batch auto has reached.
	Batch        int  `json:"batch,omitempty"`
	BatchSettled bool `json:"batch_settled,omitempty"`

	// Starts has, for each layer, how many of the first StartsAt updates it missed while it was frozen.
	// Both are set only when a resumed run changes which layers are.
	Starts   []int `json:"starts,omitempty"`
	StartsAt int   `json:"starts_at,omitempty"`

	// Members has those of an ensemble, with nil for one that has not begun. Step and Samples are then their sums.
	Members []*State `json:"members,omitzero"`
}

// StartsEpoch reports whether the latest epoch began after so many steps.
func (s *State) StartsEpoch(steps int) bool {
	if n := len(s.History); n > 0 {
		return steps == s.History[n-1].Step
	}
	return steps == 0
}

// CountMissed brings Starts up to so many updates, given the layers that have been frozen since its last call.
func (s *State) CountMissed(frozen []int, layers, updates int) {
	if s.Starts == nil {
		s.Starts = make([]int, layers)
	}
	for l := range s.Starts {
		if slices.Contains(frozen, l) {
			s.Starts[l] += updates - s.StartsAt
		}
	}
	s.StartsAt = updates
}

// Finish counts the batch of a step as done, out of order.
func (s *State) Finish(step, samples int) {
	for skipped := s.Step + len(s.Unfinished); skipped < step; skipped++ {
		s.Unfinished = append(s.Unfinished, skipped)
	}
	s.Unfinished = slices.DeleteFunc(s.Unfinished, func(other int) bool { return other == step })
	s.Step++
	s.Samples += samples
}

// A Setting is something that must be the same for a run to be the same.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A Tally is a loss summed over samples.
type Tally struct {
	Sum     float64 `json:"sum"`
	Samples int     `json:"samples"`
}

// An Epoch is a row of metrics.csv.
type Epoch struct {
	Step    int     `json:"step"`
	Samples int     `json:"samples"`
	Seconds float64 `json:"seconds"`
	Rate    float64 `json:"lr"`
	Loss    float64 `json:"loss"`
	Metrics
}

// Metrics are a model's scores on held-out rows. Those that do not apply are nil.
type Metrics struct {
	TestSamples  int      `json:"test_samples,omitempty"`
	TestLoss     *float64 `json:"test_loss,omitempty"`
	TestAccuracy *float64 `json:"test_accuracy,omitempty"`
	TestRMSE     *float64 `json:"test_rmse,omitempty"` // in the targets' own units
	// TestQuality has further metrics, and a constant's. Only a finished model has it, and no epoch.
	TestQuality *quality.Report `json:"test_quality,omitzero"`
}

// A Point is the mean training loss of the steps up to this one, since the last point.
type Point struct {
	Step int     `json:"step"`
	Loss float64 `json:"loss"`
}

// A Checkpoint is a model, whose tensors include the optimiser's, and a state.
type Checkpoint struct {
	*model.Model
	State
}

const stateName, checksumName = "state", "checksum"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// write streams the file: a few outputs at a time are transposed into PyTorch's order,
// summed into the checksum and written, while the disk takes the earlier ones.
func (c *Checkpoint) write(w io.Writer) error {
	state, err := json.Marshal(c.State)
	if err != nil {
		return err
	}
	file, sum := c.File, crc32.New(castagnoli)
	checksum := func(yield func([]byte) bool) {
		yield(binary.LittleEndian.AppendUint32(nil, withZeros(sum.Sum32())))
	}
	file.Tensors = append(slices.Clip(file.Tensors),
		tensors.Tensor{Name: stateName, Element: simd.Uint8, Shape: []int{len(state)}, Bytes: state},
		tensors.Tensor{Name: checksumName, Element: simd.Uint8, Shape: []int{crc32.Size}, Pieces: checksum})
	return file.Write(io.MultiWriter(sum, w))
}

// withZeros extends the checksum of all but a file's last bytes over zeros in their place.
func withZeros(sum uint32) uint32 { return crc32.Update(sum, castagnoli, make([]byte, crc32.Size)) }

// Parse reads a checkpoint from the content of the named file.
func Parse(name string, content []byte) (*Checkpoint, error) {
	body := content[:max(0, len(content)-crc32.Size)]
	sum := withZeros(crc32.Checksum(body, castagnoli))
	if len(body) == 0 || sum != binary.LittleEndian.Uint32(content[len(body):]) {
		return nil, fmt.Errorf("%s is truncated or corrupt: its checksum is wrong", name)
	}
	m, err := model.ParseWhole(name, content)
	if err != nil {
		return nil, err
	}
	c, state := &Checkpoint{Model: m}, m.Find(stateName)
	if state == nil || json.Unmarshal(state.Bytes, &c.State) != nil {
		return nil, fmt.Errorf("%s is not a checkpoint: it has no state", name)
	}
	return c, nil
}

// Lookup returns the value of the named setting in a list.
func Lookup(list []Setting, name string) (value string, found bool) {
	for _, s := range list {
		if s.Name == name {
			return s.Value, true
		}
	}
	return "", false
}

// Difference returns the first of the old settings that has another value now.
func Difference(old, now []Setting) (was, is Setting, differs bool) {
	for _, was := range old {
		if value, found := Lookup(now, was.Name); found && value != was.Value {
			return was, Setting{was.Name, value}, true
		}
	}
	return Setting{}, Setting{}, false
}
