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
	"unicode"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/durable"
	"github.com/convoy/convoy/mlp/optim"
	"github.com/convoy/convoy/mlp/train"
	"github.com/convoy/convoy/spmd"
)

// A Workload is a network, trained on the sine set if it has one input,
// on random positions if it is named nnue, and else on random rows.
type Workload struct {
	Name         string
	Widths       []int
	Batch, Steps int
}

// Workloads are the reference ones.
var Workloads = []Workload{
	{Name: "tiny", Widths: []int{1, 8, 8, 8, 1}, Batch: 2, Steps: 500_000},
	{Name: "tabular", Widths: []int{54, 64, 64, 64, 7}, Batch: 256, Steps: 10_000},
	{Name: "fashion", Widths: []int{784, 256, 128, 10}, Batch: 128, Steps: 2_000},
	{Name: "wide", Widths: []int{1024, 1024, 1024, 1024, 10}, Batch: 1024, Steps: 32},
	{Name: "nnue", Widths: []int{24576, 256, 16, 32, 1}, Batch: 4096, Steps: 100},
}

// Train runs the workload through a file and [train.Run], with the parallelism of c.
func (w Workload) Train(world *spmd.Team, c train.Config) (s *train.Summary, err error) {
	name := []uint64{rand.Uint64()}
	collectives.Broadcast(world, name, 0)
	folder := filepath.Join(os.TempDir(), fmt.Sprintf("convoy-bench-%x", name[0]))
	c.Out = folder
	c.Hidden = w.Widths[1 : len(w.Widths)-1]
	c.Batch = w.Batch
	c.Steps = w.Steps
	c.ValSplit = 0
	write := w.writeRows
	switch {
	case w.Widths[0] == 1:
		c.Optimizer = optim.Defaults("sgd")
	case w.Name == "nnue":
		c.Data = filepath.Join(folder, "positions.txt")
		c.Arch = "nnue"
		c.Optimizer = train.NNUEDefaults().Optimizer
		write = writePositions
	default:
		c.Data = filepath.Join(folder, "rows.npy")
		c.Loss = "xent"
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
	out := bufio.NewWriter(file)
	row := make([]float32, inputs+1)
	random := rand.New(rand.NewPCG(1, 2))
	header := fmt.Sprintf("{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d)}", rows, len(row))
	fmt.Fprintf(out, "\x93NUMPY\x01\x00\x76\x00%-117s\n", header)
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
	const letters, sides = "PNBRQpnbrq", "wb"
	out := bufio.NewWriter(file)
	random := rand.New(rand.NewPCG(1, 2))
	for range rows {
		board := []byte("Kk" + strings.Repeat("1", 62))
		score := 0
		for i := 2; i < pieces; i++ {
			piece := random.IntN(len(letters))
			board[i] = letters[piece]
			if unicode.IsUpper(rune(board[i])) {
				score += 100
			} else {
				score -= 100
			}
		}
		random.Shuffle(len(board), func(i, j int) { board[i], board[j] = board[j], board[i] })
		placement := bytes.Join(slices.Collect(slices.Chunk(board, 8)), []byte("/"))
		fmt.Fprintf(out, "%s %c | %d\n", placement, sides[random.IntN(2)], score)
	}
	return out.Flush()
}
