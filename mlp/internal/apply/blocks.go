package apply

import (
	"errors"
	"io"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/inference"
	"github.com/convoy/convoy/mlp/internal/loading"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/mlp/internal/stream"
	"github.com/convoy/convoy/spmd"
)

// read loads the data, or else a sample of it. It leaves a.data nil on a rank that has no part in reading a pipe.
func (a *application) read(source dataset.Source, load dataset.Loading) (err error) {
	world := a.team
	isPiped := ranks.Count(world, dataset.IsPipe(source.Path)) > 0
	if !isPiped {
		a.blocks, err = dataset.OpenBlocks(loading.Group(world, a.Threads), source, a.Streaming, load)
		if whole, isWhole := errors.AsType[*dataset.WholeError](err); isWhole {
			isPiped = whole.Compressed && dataset.CanPipe(source)
			err = nil
			if !isPiped {
				err = loading.CannotStream(a.Log, a.Streaming, whole.Reason)
			}
		}
	}
	switch {
	case err != nil:
	case isPiped:
		a.team = world.Split(min(world.Rank(), 1), 0)
		if world.Rank() == 0 {
			a.piped, a.data, err = dataset.OpenPiped(loading.Group(a.team, a.Threads), source, load)
		}
	case a.blocks != nil:
		a.restoreHeap = stream.LimitHeap(world.Node(), a.Memory, a.Memory/10)
		a.data, err = a.blocks.LoadSample(loading.Group(world, a.Threads), source, load)
	default:
		a.data, err = load(loading.Group(world, a.Threads), source)
	}
	return err
}

func (a *application) isStreamed() bool { return a.blocks != nil || a.piped != nil }

// ownBlocks returns nil on a rank that takes no rows. The predictions of a row take so many bytes. It is collective.
func (a *application) ownBlocks(rowBytes int) inference.Blocks {
	if a.piped != nil {
		return readAhead(a.piped)
	}
	const mostReaders = 8 // that one thread which writes the results can keep busy
	readers := min(a.Threads, mostReaders)
	held := (readers + 1) * a.team.Node().Size()
	size := stream.BlockBytes(a.blocks.Shape, held, 4*a.Streaming.Window, rowBytes)
	size = slices.Min(ranks.Gather(a.team, size))
	worker, workers := a.runner.Worker()
	if worker < 0 {
		return nil
	}
	return stream.NewSequence(a.blocks, size, worker, workers, readers)
}

func (a *application) evaluateBlocks(tally *quality.Tally) (_ checkpoint.Metrics, err error) {
	var own kernels.Score
	var left inference.LeftOut
	if blocks := a.ownBlocks(0); blocks != nil {
		defer blocks.Close()
		own, left, err = a.runner.ScoreBlocks(blocks, tally)
	}
	if err != nil {
		return checkpoint.Metrics{}, err
	}
	counts := []int{left.Rows - left.UnknownClass, left.UnknownClass}
	collectives.Allreduce(a.team, counts, counts, spmd.Sum)
	if counts[0]+counts[1] > 0 {
		a.Log.Warnf("in all, %s had no target, and %d a class that the model lacks",
			frame.Plural(counts[0], "row"), counts[1])
	}
	return metrics.Sum(a.team, own, tally, &sampler.Set{UnknownClass: counts[1]}, a.data.Schema.Loss)
}

func (a *application) predictBlocks(w io.Writer, c inference.CSV) error {
	const valueBytes = 24
	values := 1
	if c.Probabilities || a.data.Schema.Classes() == nil {
		values += a.data.Schema.ValueWidth()
	}
	blocks := a.ownBlocks(values * valueBytes)
	if blocks != nil {
		defer blocks.Close()
	}
	return a.runner.WriteBlocks(w, c, blocks)
}
