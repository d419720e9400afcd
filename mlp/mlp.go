// Package mlp loads a model that convoy trained, and predicts with it. It needs no MPI.
package mlp

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A Model is a network with its preprocessing. Any number of goroutines may use it at once.
type Model struct {
	schema     *schema.Schema
	classes    []string
	width      int // of a row of a matrix
	samplesOf  func(records simd.Table) kernels.Samples
	encoder    *schema.RowEncoder
	predictor  model.Predictor
	workspaces sync.Pool
	isRecords  bool // a matrix of finite values needs no conversion
	blockRows  int  // that a goroutine encodes and predicts at once
	clamps     bool // its arithmetic may turn a value that is not finite into one that is
}

// Load reads the model in a run's folder, or a model file. Of a run that has not finished, it reads the checkpoint.
func Load(path string) (*Model, error) {
	stored, err := checkpoint.OpenNewest(path)
	if err != nil {
		return nil, err
	}
	predictor, err := stored.Predictor()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s := stored.Schema
	return &Model{
		schema:     s,
		classes:    s.Classes(),
		width:      max(s.MatrixWidth(), 1),
		samplesOf:  s.RecordSamples(),
		encoder:    schema.NewRowEncoder(stored.Narrowest()),
		predictor:  predictor,
		workspaces: sync.Pool{New: func() any { return &workspace{} }},
		isRecords:  s.MatrixIsRecords(),
		blockRows:  blockRowsOf(stored),
		clamps:     stored.Net.Quantisers != nil || s.Widens(),
	}, nil
}

// Export writes a model that was trained with quantisation as integers, to a file that [Load] takes too, and returns
// the file's name. With no name, it writes model-int.safetensors beside the model. It replaces no other file.
// Package export has the other formats.
func Export(path, name string) (string, error) {
	stored, err := checkpoint.OpenNewest(path)
	if err != nil {
		return "", err
	}
	return model.Integers.Export(stored, path, name)
}

// Classes returns the labels that the model chooses among, or nil if it predicts numbers.
func (m *Model) Classes() []string { return slices.Clone(m.classes) }

// Inputs names the values in a row of a matrix: a column of numbers by its name,
// and each category of a text column as "name=category", which is 1 or 0.
func (m *Model) Inputs() (names []string) {
	for _, c := range m.schema.Inputs {
		if c.Categories == nil {
			names = append(names, c.Name)
		}
		for _, category := range c.Categories {
			names = append(names, c.Name+"="+category)
		}
	}
	return names
}

// A Row maps column names to numbers or text, as in the training file. Columns that
// had no names are "1", "2", and so on. A missing value is nil, NaN or "".
// A column of times also takes a time.Time or a time.Duration.
//
// A model of LIBSVM rows takes values by their indices, such as "17", and an absent one is 0. One of token sequences
// takes "tokens", a []int, and a chess network takes "fen".
type Row = map[string]any

// A Prediction is the answer for one row.
type Prediction struct {
	// Label is the likeliest class, if the model has classes.
	Label string
	// Values are the probability of each class, or else each target in its own units: for chess, White's centipawns.
	Values []float64
}

// Predict answers for one row. It ignores columns that the model does not use.
func (m *Model) Predict(row Row) (Prediction, error) {
	w := m.workspaces.Get().(*workspace)
	defer m.workspaces.Put(w)
	samples, err := m.encoder.Row(&w.Buffer, row)
	if err != nil {
		return Prediction{}, err
	}
	p, class := Prediction{Values: make([]float64, m.schema.ValueWidth())}, []int{0}
	if err := m.predict(w, samples, 0, class, p.Values); err != nil {
		return Prediction{}, err
	}
	if m.classes != nil {
		p.Label = m.classes[class[0]]
	}
	return p, nil
}

// PredictMatrix answers for many rows, on all cores. Each row has a value, in its own units, for
// each of [Model.Inputs]; NaN is missing. The result is the rows' [Prediction] values, end to end.
func (m *Model) PredictMatrix(rows []float32) ([]float64, error) {
	values := m.newValues(len(rows) / m.width)
	return values, m.predictMatrix(rows, nil, values)
}

// ClassifyMatrix is [Model.PredictMatrix] for just each row's index in [Model.Classes].
func (m *Model) ClassifyMatrix(rows []float32) ([]int, error) {
	if m.classes == nil {
		return nil, errors.New("the model predicts numbers, not classes")
	}
	classes := make([]int, len(rows)/m.width)
	return classes, m.predictMatrix(rows, classes, nil)
}

// predictMatrix looks for missing values only when one shows in the outputs, which saves a pass over most inputs.
// None might show in those of a network that clamps, so its inputs are checked first.
func (m *Model) predictMatrix(rows []float32, classes []int, values []float64) error {
	if m.schema.Lists != nil {
		return m.refuse("a matrix")
	} else if len(rows)%m.width != 0 {
		return fmt.Errorf("%d values are not whole rows of %d", len(rows), m.width)
	}
	return m.inBlocks(len(rows)/m.width, func(w *workspace, lo, hi int) error {
		block := rows[lo*m.width : hi*m.width]
		asGiven := m.isRecords && (!m.clamps || model.Finite(block))
		if asGiven && m.predict(w, m.samplesOf(tableOf(block, m.width)), lo, classes, values) == nil {
			return nil
		}
		records, err := m.schema.RecordsOf(&w.Buffer, block, lo)
		if err != nil {
			return err
		}
		return m.predict(w, m.samplesOf(records), lo, classes, values)
	})
}

func tableOf[T simd.Float](values []T, width int) simd.Table {
	return simd.Table{
		Bytes:   simd.As[byte](values),
		Element: simd.ElementOf[T](),
		Rows:    len(values) / width,
		Columns: width,
		Stride:  width,
	}
}
