package train

import (
	"errors"
	"fmt"
	"io"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/inference"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/mlp/internal/schema"
	"github.com/convoy/convoy/spmd"
)

// An application is a stored model, and data that it is to run on.
type application struct {
	data   *dataset.Dataset
	runner *inference.Runner
	bits   int // of the model's numbers
}

// A dataReader reads data as a model's schema says.
type dataReader func(dataset.Group, dataset.Source, *schema.Schema) (*dataset.Dataset, error)

func (c *Common) apply(world *spmd.Team, path string, read dataReader) (*application, error) {
	if err := c.validate(); err != nil {
		return nil, err
	}
	if err := agree(world, append(c.shared(), settings("--device", c.Device)...)); err != nil {
		return nil, err
	}
	c.warnOfThreads(world)
	content, err := c.readModel(world, path)
	if err != nil {
		return nil, err
	}
	m, err := model.ParseWhole(path, content)
	if err != nil {
		return nil, err
	}
	d, err := read(c.group(world), c.source(m.Element() == simd.Float64), m.Schema)
	if err != nil {
		return nil, err
	}
	log := c.logger(world)
	logReading(log, d)
	if err := agree(world, settings("the data's checksum", d.Fingerprint)); err != nil {
		d.Close()
		return nil, err
	}
	runner, err := inference.Open(world, m, d.Test, inference.Options{
		Device:  c.Device,
		Threads: c.threads(world),
		Log:     log,
	})
	if err != nil {
		d.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &application{data: d, runner: runner, bits: 8 * m.Element().Size()}, nil
}

func (a *application) close() {
	a.runner.Close()
	a.data.Close()
}

// Evaluate scores the model in a folder or file on the data.
// Of an IDX folder or npz file with a test set, it takes that.
func Evaluate(world *spmd.Team, path string, c Common) (_ Metrics, err error) {
	defer cuda.Catch(&err)
	a, err := c.apply(world, path, dataset.ForScoring)
	if err != nil {
		return Metrics{}, err
	}
	defer a.close()
	set := a.data.Test
	tally := quality.New(a.data.Schema)
	return metrics.Sum(world, a.runner.Score(set, tally), tally, set, a.data.Schema.Loss)
}

// Predict writes, on rank 0, a CSV header and then a row for each row of the data: its
// class, or its targets in their own units. With probabilities, each class's follows.
// The data's columns that are named in keep come first, as they were written.
func Predict(world *spmd.Team, path string, c Common, probabilities bool, w io.Writer, keep ...string) (err error) {
	defer cuda.Catch(&err)
	if err := agree(world, settings("--keep", keep)); err != nil {
		return err
	}
	read := func(g dataset.Group, source dataset.Source, s *schema.Schema) (*dataset.Dataset, error) {
		return dataset.ForPredicting(g, source, s, keep)
	}
	a, err := c.apply(world, path, read)
	if err != nil {
		return err
	}
	defer a.close()
	if s := a.data.Schema; probabilities && (s.Loss.OfNumbers() || s.IsChess()) {
		return UsageError{errors.New("--probabilities is for a model of classes, and this one predicts numbers")}
	}
	return a.runner.WriteCSV(w, inference.CSV{Data: a.data, Probabilities: probabilities, Bits: a.bits})
}
