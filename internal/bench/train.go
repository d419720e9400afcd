package bench

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/durable"
	"github.com/convoy/convoy/mlp/optim"
	"github.com/convoy/convoy/mlp/train"
	"github.com/convoy/convoy/spmd"
)

// A Workload is a network, trained on the sine set if it has one input, and else on random rows.
type Workload struct {
	Name         string
	Widths       []int
	Batch, Steps int
}

// Workloads are the reference ones.
var Workloads = []Workload{
	{"tiny", []int{1, 8, 8, 8, 1}, 2, 500_000},
	{"tabular", []int{54, 64, 64, 64, 7}, 256, 10_000},
	{"fashion", []int{784, 256, 128, 10}, 128, 2_000},
	{"wide", []int{1024, 1024, 1024, 1024, 10}, 1024, 32},
}

// Train runs the workload through a file and [train.Run], with the parallelism of c.
func (w Workload) Train(world *spmd.Team, c train.Config) (s *train.Summary, err error) {
	name := []uint64{rand.Uint64()}
	collectives.Broadcast(world, name, 0)
	folder := filepath.Join(os.TempDir(), fmt.Sprintf("convoy-bench-%x", name[0]))
	c.Out, c.Hidden, c.Batch, c.Steps, c.ValSplit = folder, w.Widths[1:len(w.Widths)-1], w.Batch, w.Steps, 0
	if w.Widths[0] == 1 {
		c.Optimizer = optim.Defaults("sgd")
	} else {
		c.Data, c.Loss = filepath.Join(folder, "rows.npy"), "xent"
	}
	if world.Node().Rank() == 0 {
		defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
		err := world.Busy(func() error {
			if err := os.MkdirAll(folder, 0o700); err != nil || c.Data == "" {
				return err
			}
			// Nodes that share the folder write the same rows.
			own := fmt.Sprint(c.Data, world.Rank())
			return cmp.Or(durable.Write(own, w.writeRows), os.Rename(own, c.Data))
		})
		if err != nil {
			return nil, err
		}
	}
	world.Barrier()
	return train.Run(context.Background(), world, c)
}

// writeRows writes an npy table of normal inputs. The class, in the last column, is which of the first few is largest.
func (w Workload) writeRows(file io.Writer) error {
	const rows = 1 << 14
	inputs, classes := w.Widths[0], w.Widths[len(w.Widths)-1]
	out, row, random := bufio.NewWriter(file), make([]float32, inputs+1), rand.New(rand.NewPCG(1, 2))
	fmt.Fprintf(out, "\x93NUMPY\x01\x00\x76\x00%-117s\n", fmt.Sprintf("{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d)}", rows, len(row)))
	for range rows {
		for j := range inputs {
			row[j] = float32(random.NormFloat64())
		}
		row[inputs] = float32(slices.Index(row, slices.Max(row[:classes])))
		if err := binary.Write(out, binary.LittleEndian, row); err != nil {
			return err
		}
	}
	return out.Flush()
}
