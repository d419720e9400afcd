package dataset

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/schema"
)

func (l *loader) loadTrainingPositions(d *Dataset, o *Options) error {
	if o.Ignore != nil || o.Categorical != nil || o.Missing != nil {
		return errors.New("--ignore, --categorical and --missing are not for a chess network")
	}
	d.Schema = o.Schema
	f, samples, err := l.readPositions(d, o.Path, true)
	if err != nil {
		return err
	}
	rows, err := l.chooseSplit(f, o, &f.Tables[0])
	d.divide(samples, rows)
	return err
}

func (l *loader) loadWholePositions(d *Dataset, path string) (*sampler.Set, error) {
	earlier := d.Fingerprint
	f, samples, err := l.readPositions(d, path, false)
	if err != nil {
		return nil, err
	}
	d.Fingerprint = sampler.Mix(earlier, d.Fingerprint)
	d.Copies = f.Copies
	return sampler.Whole(samples), nil
}

// readPositions reads all of a path's files, and sets the data set's fingerprint to theirs.
// For training, it records in the schema how the scores were found.
func (l *loader) readPositions(
	d *Dataset, path string, training bool,
) (f *frame.Frame, samples kernels.Samples, err error) {
	s := d.Schema
	files, err := l.openAllPositions(path, s)
	if err != nil {
		return nil, samples, err
	}
	f, err = l.readPositionFiles(path, files, s)
	if err == nil && !l.EveryRow {
		l.Notef("%s", files[0].describe())
		err = l.dropUntargeted(f, []int{schema.PositionBytes})
	}
	if err != nil {
		return nil, samples, err
	}
	if training {
		s.Origin.Score = cmp.Or(s.Origin.Score, files[0].target)
		s.Origin.ForMover = files[0].forMover.score || (files[0].score < 0 && files[0].forMover.result)
	}
	samples = s.PositionSamples(f.Tables[0])
	if !l.EveryRow {
		samples.Y = f.Tables[1]
	}
	d.Fingerprint, err = l.checksum(f.Tables[0].RowBytes(0, f.Rows), f.Tables[1].RowBytes(0, f.Rows))
	return f, samples, err
}

func (l *loader) openAllPositions(path string, s *schema.Schema) (files []*positionFile, err error) {
	if path == "" {
		return nil, errors.New("a chess network needs --data, with positions")
	}
	names, err := l.Expand(path)
	if err != nil {
		return nil, err
	}
	inputs, err := l.Open(path, names)
	if err != nil {
		return nil, err
	}
	for _, in := range inputs {
		f, err := l.openPositions(in, s.Origin.Score)
		if err != nil {
			return nil, err
		}
		if l.EveryRow {
			f.score, f.mate = -1, -1
			f.result = -1
		} else if f.score < 0 && f.result < 0 {
			return nil, fmt.Errorf("%s has no column of scores; name it with --target, or head it \"score\"", f.Name)
		}
		files = append(files, f)
	}
	return files, nil
}

func (l *loader) readPositionFiles(path string, files []*positionFile, s *schema.Schema) (*frame.Frame, error) {
	var bodies []*lines.Body
	for _, file := range files {
		bodies = append(bodies, file.Body)
	}
	cut, err := lines.Cut(l.Env, bodies)
	if err != nil {
		return nil, err
	}
	f := &frame.Frame{
		Source:      path,
		Columns:     append(frame.Numbered(schema.PositionBytes), frame.Column{Name: "score"}),
		Copied:      files[0].header.Copied,
		CopiedNames: files[0].header.CopiedNames,
		Tables:      make([]simd.Table, 2),
	}
	var chunks []shard.PlacedChunk
	var owners []*positionFile
	for i := range files {
		for _, c := range cut[i] {
			chunks = append(chunks, shard.PlacedChunk{Chunk: c, First: f.Rows})
			owners = append(owners, files[i])
			f.Rows += c.Rows
		}
	}
	f.Tables[0], err = l.NewTable(path, simd.Uint8, f.Rows, schema.PositionBytes)
	if err != nil {
		return nil, err
	}
	f.Tables[1], err = l.NewTable(path, l.Element(), f.Rows, 1)
	if err != nil {
		return nil, err
	}
	copiers := make([]*frame.Copier, len(chunks))
	read := func(i int, w *frame.Worker) (positionTally, error) {
		copiers[i] = frame.NewCopier(owners[i].header.Copied)
		return owners[i].read(&chunks[i], w, f, copiers[i], s.Lists.ResultWeight)
	}
	tallies, err := frame.Each(l, len(chunks), read)
	if err == nil && chooseSides(owners, tallies, s.Origin.ForMover) {
		tallies, err = frame.Each(l, len(chunks), read)
	}
	if err == nil {
		err = l.JoinCopies(f, copiers)
	}
	if err != nil {
		return nil, err
	}
	return f, shard.CloseGaps(l.Env, f, chunks, func(i int) int { return tallies[i].Rows })
}
