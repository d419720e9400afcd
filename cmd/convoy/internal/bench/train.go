package bench

import (
	"bufio"
	"bytes"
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
	"strings"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/durable"
	"github.com/convoy/convoy/mlp/optim"
	"github.com/convoy/convoy/mlp/train"
	"github.com/convoy/convoy/spmd"
)

// A Workload is a network, trained on the sine set if it has one input, on random positions if it is named nnue, and else on random rows.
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
	{"nnue", []int{24576, 256, 16, 32, 1}, 4096, 100},
}

// Train runs the workload through a file and [train.Run], with the parallelism of c.
func (w Workload) Train(world *spmd.Team, c train.Config) (s *train.Summary, err error) {
	name := []uint64{rand.Uint64()}
	collectives.Broadcast(world, name, 0)
	folder := filepath.Join(os.TempDir(), fmt.Sprintf("convoy-bench-%x", name[0]))
	c.Out, c.Hidden, c.Batch, c.Steps, c.ValSplit = folder, w.Widths[1:len(w.Widths)-1], w.Batch, w.Steps, 0
	write := w.writeRows
	switch {
	case w.Widths[0] == 1:
		c.Optimizer = optim.Defaults("sgd")
	case w.Name == "nnue":
		c.Data, c.Arch, c.Optimizer, write = filepath.Join(folder, "positions.txt"), "nnue", train.NNUEDefaults().Optimizer, writePositions
	default:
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
			return cmp.Or(durable.Write(own, write), os.Rename(own, c.Data))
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

// writePositions strews 30 pieces at random, which uses all rows of the table. The score is how many more White has.
func writePositions(file io.Writer) error {
	const rows, pieces = 1 << 16, 30
	out, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2))
	for range rows {
		board, score := []byte("Kk"+strings.Repeat("1", 62)), 0
		for i := 2; i < pieces; i++ {
			piece := random.IntN(10)
			board[i], score = "PNBRQpnbrq"[piece], score+100-200*(piece/5)
		}
		random.Shuffle(len(board), func(i, j int) { board[i], board[j] = board[j], board[i] })
		fmt.Fprintf(out, "%s %c | %d\n", bytes.Join(slices.Collect(slices.Chunk(board, 8)), []byte("/")), "wb"[random.IntN(2)], score)
	}
	return out.Flush()
}
