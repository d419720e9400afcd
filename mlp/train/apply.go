package train

import (
	"errors"
	"fmt"
	"io"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/data"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/spmd"
)

// An application is a stored model, and data that it is to run on.
type application struct {
	*data.Dataset
	*inference
	bits int // of the model's numbers
}

// A dataReader reads data as a model's schema says.
type dataReader func(data.Group, data.Source, *data.Schema) (*data.Dataset, error)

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
	a := &application{bits: 8 * m.Element().Size()}
	a.Dataset, err = read(c.group(world), c.spelledSource(m.Element() == simd.Float64), m.Schema)
	if err != nil {
		return nil, err
	}
	logReading(c.logger(world), a.Dataset)
	if err := agree(world, settings("the data's checksum", a.Fingerprint)); err != nil {
		a.Close()
		return nil, err
	}
	a.inference, err = c.inferWith(world, m, a.Test)
	if err != nil {
		a.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return a, nil
}

// Evaluate scores the model in a folder or file on the data. Of an IDX folder or npz file with a test set, it takes that.
func Evaluate(world *spmd.Team, path string, c Common) (_ Metrics, err error) {
	defer cuda.Catch(&err)
	a, err := c.apply(world, path, data.ForScoring)
	if err != nil {
		return Metrics{}, err
	}
	defer a.Close()
	defer a.close()
	metrics, finite := metricsOf(world, a.score(a.Test), a.Test, a.Schema.Loss)
	if !finite {
		return Metrics{}, errors.New("the loss is not finite; look for extreme values in the data")
	}
	return metrics, nil
}

// Predict writes, on rank 0, a CSV header and then a row for each row of the data: its
// class, or its targets in their own units. With probabilities, each class's follows.
// The data's columns that are named in keep come first, as they were written.
func Predict(world *spmd.Team, path string, c Common, probabilities bool, w io.Writer, keep ...string) (err error) {
	defer cuda.Catch(&err)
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
	defer a.close()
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
	block = min(block, (rows+a.workers()-1)/a.workers())
	for lo := 0; lo < rows && err == nil; lo += block {
		var text []byte
		from := a.first + lo/block%a.workers()
		if from == world.Rank() {
			a.run(func() { text, err = f.format(lo, min(lo+block, rows)) })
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
