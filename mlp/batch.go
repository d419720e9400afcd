package mlp

import (
	"fmt"

	"github.com/convoy/convoy/mlp/internal/schema"
)

// Columns maps column names to slices of one length, whose elements are what a [Row] takes.
// Slices of float64, float32, int, int64 and int32 are quickest for numbers, and of string for categories.
type Columns = map[string]any

// PredictColumns answers for the rows of a table, on all cores. It ignores columns that the model does not use.
// The result is the rows' [Prediction] values, end to end.
func (m *Model) PredictColumns(columns Columns) ([]float64, error) {
	if m.schema.Lists != nil {
		return nil, m.refuse("columns")
	}
	batch, err := m.encoder.Columns(columns)
	if err != nil {
		return nil, err
	}
	return m.valuesOf(batch)
}

// Lists are rows of tokens or LIBSVM indices, in compressed sparse row form.
// Row i has Indices[Starts[i]:Starts[i+1]], numbered as in the training file, and the same part of Values.
type Lists struct {
	Starts, Indices []int
	// Values is nil for tokens, and may be where all are 1.
	Values []float32
}

// PredictLists is [Model.PredictColumns] for a model of tokens or LIBSVM rows. It ignores indices that the model lacks.
func (m *Model) PredictLists(rows Lists) ([]float64, error) {
	if !m.schema.TakesLists() {
		return nil, m.refuse("lists")
	}
	batch, err := m.encoder.Lists(schema.CSR(rows))
	if err != nil {
		return nil, err
	}
	return m.valuesOf(batch)
}

// PredictPositions gives a chess network's score of each FEN, in White's centipawns, on all cores.
func (m *Model) PredictPositions(fens []string) ([]float64, error) {
	if !m.schema.IsChess() {
		return nil, m.refuse("chess positions")
	}
	return m.valuesOf(m.encoder.Positions(fens))
}

// refuse returns the error for a batch of the wrong kind.
func (m *Model) refuse(given string) error {
	switch {
	case m.schema.IsChess():
		return fmt.Errorf("the model takes chess positions, not %s; use PredictPositions", given)
	case m.schema.Lists != nil:
		return fmt.Errorf("the model takes sparse lists, not %s; use PredictLists", given)
	}
	return fmt.Errorf("the model takes columns, not %s; use PredictColumns or PredictMatrix", given)
}

func (m *Model) valuesOf(batch schema.Batch) ([]float64, error) {
	values := m.newValues(batch.Rows)
	err := m.inBlocks(batch.Rows, func(w *workspace, lo, hi int) error {
		samples, err := batch.Encode(&w.Buffer, lo, hi)
		if err != nil {
			return err
		}
		return m.predict(w, samples, lo, nil, values)
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}
