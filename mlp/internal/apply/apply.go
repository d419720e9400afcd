// Package apply runs a stored model on a user's data, loaded whole or in blocks: it is convoy eval and convoy predict.
// Its functions are collective.
package apply

import (
	"errors"
	"fmt"
	"io"

	"go.uber.org/zap"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/inference"
	"github.com/convoy/convoy/mlp/internal/loading"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/mlp/internal/schema"
	"github.com/convoy/convoy/spmd"
)

// Settings are a rank's, with none left open.
type Settings struct {
	Source    dataset.Source // whose precision the model decides
	Streaming dataset.Streaming
	Device    string
	Threads   int
	Memory    int // of the node, in bytes
	Log       *zap.SugaredLogger
}

// ErrNoClasses is the error of asking a model of numbers for probabilities.
var ErrNoClasses = errors.New("--probabilities is for a model of classes, and this one predicts numbers")

// Open MPI and MPICH may cut short or repeat the input that they forward, and no rank could tell.
var errLaunchedInput = errors.New("--data - takes one process, since a launcher may lose or repeat parts of " +
	"standard input; run convoy without mpirun or srun, or give a file")

// Evaluate scores the model at a path.
func Evaluate(world *spmd.Team, path string, s Settings) (_ checkpoint.Metrics, err error) {
	defer cuda.Catch(&err)
	a, err := open(world, path, s, dataset.ForScoring)
	if err != nil {
		return checkpoint.Metrics{}, err
	}
	defer a.close()
	return a.rejoin(a.evaluate())
}

// Predict writes, on rank 0, the predictions of the model at a path as CSV, after the columns to keep.
func Predict(world *spmd.Team, path string, s Settings, probabilities bool, w io.Writer, keep []string) (err error) {
	defer cuda.Catch(&err)
	read := func(g dataset.Group, source dataset.Source, columns *schema.Schema) (*dataset.Dataset, error) {
		return dataset.ForPredicting(g, source, columns, keep)
	}
	a, err := open(world, path, s, read)
	if err != nil {
		return err
	}
	defer a.close()
	_, err = a.rejoin(true, a.predict(w, probabilities))
	return err
}

// An application is a stored model, and data that it is to run on.
type application struct {
	Settings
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

func open(world *spmd.Team, path string, s Settings, read dataReader) (*application, error) {
	if s.Source.Path == input.StandardInput && world.Size() > 1 {
		return nil, errLaunchedInput
	}
	content, err := loading.ReadModel(world, s.Log, path)
	if err != nil {
		return nil, err
	}
	m, err := model.ParseWhole(path, content)
	if err != nil {
		return nil, err
	}
	a := &application{Settings: s, world: world, team: world, bits: 8 * m.Element().Size()}
	a.Source.Float64 = m.Element() == simd.Float64
	load := func(g dataset.Group, source dataset.Source) (*dataset.Dataset, error) {
		return read(g, source, m.Schema)
	}
	if err := a.read(a.Source, load); err != nil || a.data == nil {
		return a, err
	}
	loading.Log(a.Log, a.data)
	checksum := checkpoint.Setting{Name: "the data's checksum", Value: fmt.Sprint(a.data.Fingerprint)}
	if err := loading.Agree(a.team, []checkpoint.Setting{checksum}); err != nil {
		a.close()
		return nil, err
	}
	options := inference.Options{Device: a.Device, Threads: a.Threads, Log: a.Log}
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

func (a *application) evaluate() (checkpoint.Metrics, error) {
	if a.data == nil {
		return checkpoint.Metrics{}, nil
	}
	set, tally := a.data.Test, quality.New(a.data.Schema)
	if a.isStreamed() {
		return a.evaluateBlocks(tally)
	}
	return metrics.Sum(a.team, a.runner.Score(set, tally), tally, set, a.data.Schema.Loss)
}

func (a *application) predict(w io.Writer, probabilities bool) error {
	if a.data == nil {
		return nil
	}
	if s := a.data.Schema; probabilities && (s.Loss.OfNumbers() || s.IsChess()) {
		return ErrNoClasses
	}
	c := inference.CSV{Data: a.data, Probabilities: probabilities, Bits: a.bits}
	if a.isStreamed() {
		return a.predictBlocks(w, c)
	}
	return a.runner.WriteCSV(w, c)
}
