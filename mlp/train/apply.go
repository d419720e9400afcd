package train

import (
	"errors"
	"fmt"
	"io"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/data"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/spmd"
)

// An application is a stored model, and data that it is to run on.
type application struct {
	*data.Dataset
	predictor model.Predictor
	bits      int // of the model's numbers
}

// A dataReader reads data as a model's schema says.
type dataReader func(data.Group, data.Source, *data.Schema) (*data.Dataset, error)

func (c *Common) apply(world *spmd.Team, path string, read dataReader) (*application, error) {
	if err := c.validate(); err != nil {
		return nil, err
	}
	if err := agree(world, c.shared()); err != nil {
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
	a := &application{bits: 8 * m.Element().Size()}
	if a.predictor, err = m.Predictor(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	a.Dataset, err = read(c.group(world), c.spelledSource(m.Element() == simd.Float64), m.Schema)
	if err != nil {
		return nil, err
	}
	logReading(c.logger(world), a.Dataset)
	return a, agree(world, settings("the data's checksum", a.Fingerprint))
}

// Evaluate scores the model in a folder or file on the data. Of an IDX folder or npz file with a test set, it takes that.
func Evaluate(world *spmd.Team, path string, c Common) (Metrics, error) {
	a, err := c.apply(world, path, data.ForScoring)
	if err != nil {
		return Metrics{}, err
	}
	defer a.Close()
	own := scoreOnCPUs(world, c.threads(world), a.predictor, a.Test)
	metrics, finite := metricsOf(world, own, a.Test, a.Schema.Loss)
	if !finite {
		return Metrics{}, errors.New("the loss is not finite; look for extreme values in the data")
	}
	return metrics, nil
}

// Predict writes, on rank 0, a CSV header and then a row for each row of the data: its
// class, or its targets in their own units. With probabilities, each class's follows.
// The data's columns that are named in keep come first, as they were written.
func Predict(world *spmd.Team, path string, c Common, probabilities bool, w io.Writer, keep ...string) error {
	if err := agree(world, settings("--keep", keep)); err != nil {
		return err
	}
	a, err := c.apply(world, path, func(g data.Group, source data.Source, s *data.Schema) (*data.Dataset, error) {
		return data.ForPredicting(g, source, s, keep)
	})
	if err != nil {
		return err
	}
	defer a.Close()
	f, err := newFormatter(a, probabilities)
	if err != nil {
		return err
	}
	write := func(text []byte) error {
		return world.Busy(func() error { _, err := w.Write(text); return err })
	}
	if world.Rank() == 0 {
		err = write(f.header)
	}
	// Ranks take blocks in turn, so that rank 0 can write as they go.
	rows, block := a.Test.Rows(), max(1<<16/a.Schema.ValueWidth(), 1)
	block = min(block, (rows+world.Size()-1)/world.Size())
	for lo := 0; lo < rows && err == nil; lo += block {
		var text []byte
		from := lo / block % world.Size()
		if from == world.Rank() {
			err = world.Busy(func() (err error) { text, err = f.format(lo, min(lo+block, rows), c.threads(world)); return err })
		}
		if err == nil && from > 0 {
			text = passTextToRoot(world, from, text)
		}
		if err == nil && world.Rank() == 0 {
			err = write(text)
		}
	}
	return err
}

func passTextToRoot(team *spmd.Team, from int, text []byte) []byte {
	length := []int{len(text)}
	if passToRoot(team, from, length); team.Rank() == 0 {
		text = make([]byte, length[0])
	}
	passToRoot(team, from, text)
	return text
}
