package train

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/format/chessfile"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/mlp/internal/schema"
	"github.com/convoy/convoy/mlp/optim"
)

// Filters choose the positions of the data that a chess network does not train on. docs/nnue.md explains them.
type Filters struct {
	Skip      []string // of [Skips]
	SkipPlies int
	SkipShare float64
}

// Skips are the kinds of position that can be skipped.
var Skips = []string{skipChecks, skipCaptures}

const skipChecks, skipCaptures = "checks", "captures"

func (f *Filters) filter(seed uint64) chessfile.Filter {
	return chessfile.Filter{
		Checks:   slices.Contains(f.Skip, skipChecks),
		Captures: slices.Contains(f.Skip, skipCaptures),
		Plies:    f.SkipPlies,
		Share:    f.SkipShare,
		Seed:     seed,
	}
}

// storedFilters lists the filters for a checkpoint. A run that has not stored them began before there were any,
// and so keeps the chess defaults of its time.
func (f *Filters) storedFilters() []checkpoint.Setting {
	kinds := slices.Compact(slices.Sorted(slices.Values(f.Skip)))
	return settings(skipSetting, kinds, "--skip-plies", f.SkipPlies, "--skip-share", f.SkipShare)
}

const skipSetting = "--skip"

func (j *job) hasEarlierChessDefaults() bool {
	_, found := checkpoint.Lookup(j.stored, skipSetting)
	return j.stored != nil && !found
}

func (c *Config) validateChess() error {
	hasFilters := c.Skip != nil || c.SkipPlies != 0 || c.SkipShare != 0
	errs := []error{
		unless(c.Arch == "nnue" || (!hasFilters && c.KingBuckets == ""),
			"--skip, --skip-plies, --skip-share and --king-buckets are for --arch nnue"),
		unless(c.KingBuckets == "" || c.Features != "plain", "--king-buckets is not for --features plain"),
		unless(c.SkipPlies >= 0, "--skip-plies is %d, not 0 or more", c.SkipPlies),
		unless(c.SkipShare >= 0 && c.SkipShare < 1, "--skip-share is %v, not from 0 to below 1", c.SkipShare),
	}
	for _, kind := range c.Skip {
		errs = append(errs, oneOf(skipSetting, kind, Skips))
	}
	return firstMistake(errs...)
}

// A chessSize is the defaults for data of at least so many positions. Those of one game are much alike, so a small
// set has few games, and a large network or a long run would learn them by heart.
type chessSize struct {
	positions             int
	accumulator, variants int
	buckets               bool
	epochs                int
}

// chessSizes descend. The first has the network that --hidden changes, which is also that of earlier runs.
var chessSizes = []chessSize{
	{positions: 50_000_000, accumulator: 256, variants: 8, buckets: true, epochs: 4},
	{positions: 5_000_000, accumulator: 256, variants: 8, epochs: 4},
	{positions: 0, accumulator: 64, variants: 1, epochs: 2},
}

// chessSchema returns the schema of --arch nnue, as far as it is known before the data is read.
func (j *job) chessSchema() (*schema.Schema, error) {
	usual := schema.ForChess(chessSizes[0].buckets, chessSizes[0].variants, 0.25, "")
	if j.init != nil {
		usual = j.init.Schema
		if usual == nil || !usual.IsChess() {
			return nil, fmt.Errorf("--init: %s is not a chess network", j.Init)
		}
	}
	if j.Loss != "" && !kernels.Loss(j.Loss).OfSigmoids() {
		return nil, UsageError{fmt.Errorf("a chess network takes --loss sigmoid-mse or bce, not %s", j.Loss)}
	}
	buckets := j.Features == "buckets" || (j.Features == "" && usual.Lists.Width > chess.Features)
	variants := cmp.Or(j.Variants, usual.Lists.Variants)
	resultWeight := pick(j.ResultWeight, usual.Lists.ResultWeight)
	s := schema.ForChess(buckets, variants, resultWeight, cmp.Or(kernels.Loss(j.Loss), usual.Loss))
	if j.Targets == nil {
		s.Origin = usual.Origin
	}
	kings, err := j.kingMap(usual.Lists.Kings)
	if kings != nil && (buckets || j.KingBuckets != "") {
		s.Lists.Kings = kings
		s.Lists.Width = chess.Features * kings.Buckets()
	}
	return s, err
}

// kingMap returns the map of --king-buckets, which rank 0 reads, or else that of --init.
func (j *job) kingMap(inherited chess.KingMap) (chess.KingMap, error) {
	if j.KingBuckets == "" {
		return inherited, nil
	}
	text, err := ranks.FromRoot(j.team, func() ([]byte, error) {
		const mostBytes = 1 << 16
		file, err := os.Open(j.KingBuckets)
		if err != nil {
			return nil, fmt.Errorf("--king-buckets: %w", err)
		}
		defer file.Close()
		return io.ReadAll(io.LimitReader(file, mostBytes))
	})
	if err != nil {
		return nil, err
	}
	kings, err := chess.ParseKingMap(string(text))
	if err != nil {
		return nil, fmt.Errorf("--king-buckets: %s: %w", j.KingBuckets, err)
	}
	if slices.Equal(kings, chess.UsualKingMap()) {
		kings = nil
	}
	if j.init != nil && !slices.Contains(j.Reinit, 0) && !slices.Equal(kings, inherited) {
		return nil, fmt.Errorf("--king-buckets: %s is not the map that %s was trained with", j.KingBuckets, j.Init)
	}
	return kings, nil
}

// sizeChess settles what depends on the number of positions, and returns the network that the flags then change.
func (j *job) sizeChess() kernels.Net {
	fits := func(s chessSize) bool { return j.rows() >= s.positions }
	size, isEarlier := chessSizes[slices.IndexFunc(chessSizes, fits)], j.hasEarlierChessDefaults()
	if j.Epochs == 0 && j.Steps == 0 && j.Patience == 0 && !isEarlier {
		j.Epochs = size.epochs
	}
	if j.Hidden != nil || isEarlier {
		size = chessSizes[0]
	}
	lists := j.data.Schema.Lists
	lists.Variants = cmp.Or(j.Variants, size.variants)
	if !size.buckets && j.Features == "" && j.KingBuckets == "" {
		lists.Width = chess.Features
	}
	return kernels.Net{
		Widths:        []int{0, size.accumulator, 16, 32, 1},
		Activation:    kernels.ClippedReLU,
		EmbeddingBag:  &kernels.EmbeddingBag{Shared: chess.Features, Join: kernels.Plain},
		SharedVariant: true,
		Quantisers:    []kernels.Quantiser{},
	}
}

// boundAccumulators has training keep the first layer's weights so small that a bias and 32 rows fit its integers.
func (j *job) boundAccumulators() {
	if j.data.Schema.IsChess() && j.net.Quantisers != nil && !j.hasEarlierChessDefaults() {
		j.net.Quantisers = slices.Clone(j.net.Quantisers)
		j.net.Quantisers[0].Terms = 1 + chess.MostPieces
	}
}

// NNUEDefaults returns the settings of convoy train --arch nnue.
func NNUEDefaults() Config {
	c := new(Defaults()).with(plainPreset)
	c.Arch = "nnue"
	c.Batch = 1024
	c.Optimizer = optim.Defaults("adamw")
	// A decay of 0.5 keeps the head within ±2, the range of its integers.
	// Less momentum keeps its few units from being pushed out of theirs.
	c.Optimizer.Decays = []float64{0, 0.5}
	c.Optimizer.Betas = [2]float64{0.8, 0.99}
	c.Optimizer.Schedule = "cosine"
	return c
}
