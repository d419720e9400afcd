package dataset

import (
	"errors"
	"fmt"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/format/chessfile"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/schema"
)

func (l *loader) loadTrainingPositions(d *Dataset, o *Options) error {
	if o.Ignore != nil || o.Categorical != nil || o.Missing != nil {
		return errors.New("--ignore, --categorical and --missing are not for a chess network")
	}
	d.Schema = o.Schema
	l.filter = o.Filter
	p, samples, err := l.readPositions(d, o.Path, o.Filter)
	if err != nil {
		return err
	}
	if p.Rows == 0 {
		return fmt.Errorf("%s: %w, or none that the filters keep", o.Path, input.ErrNoRows)
	}
	d.Schema.Origin = p.Origin
	rows, err := l.chooseSplit(p.Frame, o, &p.Tables[0])
	d.divide(samples, rows)
	return err
}

func (l *loader) loadWholePositions(d *Dataset, path string) (*sampler.Set, error) {
	earlier := d.Fingerprint
	var filter chessfile.Filter
	if l.trains || (l.Parts != nil && path == l.Path) { // a block of streamed data, or its held-out pieces
		filter = l.filter
	}
	p, samples, err := l.readPositions(d, path, filter)
	if err != nil {
		return nil, err
	}
	d.Fingerprint = sampler.Mix(earlier, d.Fingerprint)
	d.Copies = p.Copies
	return sampler.Whole(samples), nil
}

// readPositions reads all of a path's files, and sets the data set's fingerprint to theirs.
func (l *loader) readPositions(
	d *Dataset, path string, filter chessfile.Filter,
) (p *chessfile.Positions, samples kernels.Samples, err error) {
	p, err = chessfile.Read(l.Env, path, &chessfile.Options{Schema: d.Schema, Target: l.scores, Filter: filter})
	if err == nil && !l.EveryRow {
		err = l.dropUntargeted(p.Frame, []int{schema.PositionBytes})
	}
	if err != nil {
		return nil, samples, err
	}
	samples = d.Schema.PositionSamples(p.Tables[0])
	if !l.EveryRow {
		samples.Y = p.Tables[1]
	}
	if l.Arena == nil { // which a block has, and nothing compares a block's fingerprint
		d.Fingerprint, err = l.checksum(p.Tables[0].RowBytes(0, p.Rows), p.Tables[1].RowBytes(0, p.Rows))
	}
	return p, samples, err
}
