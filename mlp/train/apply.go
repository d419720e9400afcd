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
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/mlp/internal/schema"
	"github.com/convoy/convoy/spmd"
)

// An application is a stored model, and data that it is to run on.
type application struct {
	*Common
	world *spmd.Team
	team  *spmd.Team // the ranks that work, which is only rank 0 if it reads a pipe

	data        *dataset.Dataset // or a sample of it, if it is in blocks or piped
	blocks      *dataset.Blocks
	restoreHeap func()
	piped       *dataset.Piped
	runner      *inference.Runner
	bits        int // of the model's numbers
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
	a := &application{Common: c, world: world, team: world, bits: 8 * m.Element().Size()}
	load := func(g dataset.Group, source dataset.Source) (*dataset.Dataset, error) {
		return read(g, source, m.Schema)
	}
	if err := a.read(c.source(m.Element() == simd.Float64), load); err != nil || a.data == nil {
		return a, err
	}
	log := c.logger(world)
	logReading(log, a.data)
	if err := agree(a.team, settings("the data's checksum", a.data.Fingerprint)); err != nil {
		a.close()
		return nil, err
	}
	options := inference.Options{Device: c.Device, Threads: c.threads(world), Log: log}
	if a.isStreamed() {
		options.StreamedRows = 1
	}
	if a.blocks != nil {
		options.StreamedRows = max(a.blocks.Rows, 1)
	}
	runner, err := inference.Open(a.team, m, a.data.Test, options)
	if err != nil {
		a.close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	a.runner = runner
	return a, nil
}

func (a *application) close() {
	if a.runner != nil {
		a.runner.Close()
	}
	if a.restoreHeap != nil {
		a.restoreHeap()
	}
	if a.data != nil {
		a.data.Close()
	}
}

// rejoin has the ranks that had no part in reading a pipe wait for rank 0, and gives them its value.
func (a *application) rejoin[V any](value V, err error) (V, error) {
	if err != nil || a.team == a.world {
		return value, err
	}
	value, err = ranks.ValueFromRoot(a.world, func() V { return value })
	a.team.Free()
	return value, err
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
	return a.rejoin(a.evaluate())
}

func (a *application) evaluate() (Metrics, error) {
	if a.data == nil {
		return Metrics{}, nil
	}
	set, tally := a.data.Test, quality.New(a.data.Schema)
	if a.isStreamed() {
		return a.evaluateBlocks(tally)
	}
	return metrics.Sum(a.team, a.runner.Score(set, tally), tally, set, a.data.Schema.Loss)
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
	_, err = a.rejoin(true, a.predict(w, probabilities))
	return err
}

func (a *application) predict(w io.Writer, probabilities bool) error {
	if a.data == nil {
		return nil
	}
	if s := a.data.Schema; probabilities && (s.Loss.OfNumbers() || s.IsChess()) {
		return UsageError{errors.New("--probabilities is for a model of classes, and this one predicts numbers")}
	}
	c := inference.CSV{Data: a.data, Probabilities: probabilities, Bits: a.bits}
	if a.isStreamed() {
		return a.predictBlocks(w, c)
	}
	return a.runner.WriteCSV(w, c)
}
