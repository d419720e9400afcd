package train

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/budget"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/loading"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/mlp/internal/schema"
	"github.com/convoy/convoy/mlp/internal/stream"
	"github.com/convoy/convoy/spmd"
)

// The stored settings of a run that streams.
const (
	streamSetting = "--stream"
	windowSetting = "--stream-window"
	layoutSetting = "the layout of the stream"
)

// A streaming is what a job that streams has settled.
type streaming struct {
	blocks *dataset.Blocks
	window int
	layout stream.Layout
}

// streaming returns when and how data is streamed, alike on all ranks. It is collective.
func (c *Common) streaming(team *spmd.Team) dataset.Streaming {
	limit := slices.Min(ranks.Gather(team, c.memory()))
	window := cmp.Or(c.StreamWindow, stream.DefaultWindow(limit))
	return dataset.Streaming{Use: c.Stream, Fits: limit / 2, Window: window}
}

// openBlocks returns nil for data that is to be loaded whole.
func (j *job) openBlocks(s dataset.Streaming, options *dataset.Options) (*dataset.Blocks, error) {
	if dataset.IsPipe(j.Data) {
		return nil, fmt.Errorf("--data is %s, which can be read only once; training needs a file", j.Data)
	}
	blocks, err := dataset.OpenBlocks(j.group(j.team), options.Source, s, options.FirstRows)
	if whole, isWhole := errors.AsType[*dataset.WholeError](err); isWhole {
		return nil, loading.CannotStream(j.log, s, whole.Reason)
	}
	if obstacle := j.obstacle(); blocks != nil && obstacle != "" {
		return nil, loading.CannotStream(j.log, s, obstacle)
	}
	return blocks, err
}

// obstacle returns the setting that rules out streaming, if one does.
func (j *job) obstacle() string {
	switch {
	case j.Folds > 1:
		return "--folds trains each member on rows of its own choosing"
	case j.ValGroup != "":
		return "--val-group needs all the rows of each value"
	case j.BatchTokens > 0:
		return "--batch-tokens needs the length of every row on every node"
	case j.Balance && len(j.team.Nodes()) > 1:
		return "--balance would move rows between nodes"
	}
	return ""
}

// loadData reads all the data, or else the sample of a stream. A run that is resumed does as it did.
func (j *job) loadData(options *dataset.Options) (err error) {
	s := j.streaming(j.team)
	if window, streamed := checkpoint.Lookup(j.stored, windowSetting); j.stored != nil {
		s.Use = cmp.Or(s.Use, &streamed)
		if streamed && j.StreamWindow == 0 {
			s.Window, _ = strconv.Atoi(window)
		}
	}
	blocks, err := j.openBlocks(s, options)
	if err != nil {
		return err
	}
	if blocks == nil {
		j.data, err = dataset.Load(j.group(j.team), options)
		return err
	}
	_, mended := checkpoint.Lookup(j.stored, mendedSetting)
	if mended {
		if err := j.keepSchema(options); err != nil {
			return err
		}
	}
	options.LateClasses, err = lateClasses(j.stored)
	if err != nil {
		return fmt.Errorf("the checkpoint in %s: %w", j.Out, err)
	}
	defer stream.LimitHeap(j.team.Node(), j.memory(), s.Window)()
	j.data, err = blocks.Load(j.group(j.team), options)
	if err != nil {
		return err
	}
	if mended {
		j.data.Schema.Weighting = options.Schema.Weighting
		j.data.Schema.AddClasses(options.LateClasses) // for their weights, which the stored weighting lacks
	}
	j.streamed = &streaming{blocks: blocks, window: s.Window, layout: stream.NewLayout(blocks.Shape, s.Window)}
	return j.keepLayout()
}

// keepSchema has the data read for the schema of the checkpoint.
func (j *job) keepSchema(options *dataset.Options) error {
	content, err := ranks.FromRoot(j.team, func() ([]byte, error) { return checkpoint.Newest(j.Out) })
	if err != nil {
		return err
	}
	stored, err := model.ParseWhole(j.Out, content)
	if err != nil {
		return err
	}
	options.Schema = stored.Schema
	options.NewTargets = false
	options.FixedInputs = true
	return nil
}

// keepLayout takes up a resumed run's layout, if the data has about its size. The checksum settles the rest.
func (j *job) keepLayout() error {
	text, found := checkpoint.Lookup(j.stored, layoutSetting)
	var stored stream.Layout
	if !found || json.Unmarshal([]byte(text), &stored) != nil {
		return nil
	}
	const mostChange = 0.01
	now := &j.streamed.layout
	change := now.Bytes - stored.Bytes
	if math.Abs(float64(change)) > mostChange*float64(stored.Bytes) {
		return fmt.Errorf("%s holds a checkpoint of a different run: it streamed %s, and this one %s; "+
			"choose another --out", j.Out, budget.Size(int(stored.Bytes)), budget.Size(int(now.Bytes)))
	}
	if _, isChecked := checkpoint.Lookup(j.stored, dataSetting); change != 0 && !isChecked {
		j.log.Warnf("the data's size has changed by %d bytes, and the blocks' edges move by as much: "+
			"in this epoch a row beside an edge may be missed or come twice", change)
	}
	stored.Bytes = now.Bytes
	*now = stored
	return nil
}

// streamSettings are part of the run's identity.
func (j *job) streamSettings() []checkpoint.Setting {
	if j.streamed == nil {
		return settings(streamSetting, false)
	}
	layout, found := checkpoint.Lookup(j.stored, layoutSetting)
	if !found {
		layout = asJSON(j.streamed.layout)
	}
	return settings(streamSetting, true, windowSetting, j.streamed.window, layoutSetting, layout)
}

// rows returns the number of training rows, which is an estimate if they are streamed.
func (j *job) rows() int {
	if j.streamed != nil {
		return j.streamed.layout.Rows
	}
	return j.data.Train.Rows()
}

// describeStream turns the shape of a sample into that of its stream.
func (j *job) describeStream(d *plan.Data) {
	d.Streamed = true
	if d.Lists == nil {
		return
	}
	lists := d.Lists
	lists.Entries = int(math.Ceil(float64(lists.Entries) / float64(lists.Rows) * float64(d.Rows)))
	lists.Rows = d.Rows
	if s := j.data.Schema; s.Lists != nil && !s.IsChess() {
		// Devices and slots are made before the longest row is known.
		const margin, least = 16, 1 << 12
		lists.Longest = max(margin*lists.Longest, least)
		if s.Takes(schema.LIBSVM) {
			lists.Longest = min(lists.Longest, s.Lists.Width)
		}
		lists.Entries += lists.Longest
	}
}

// streamBytes returns about the memory that streaming will take on a node: two windows, and the readers' own.
func (j *job) streamBytes() int {
	if j.streamed == nil {
		return 0
	}
	return 3 * j.streamed.window
}

// openStream is collective.
func (t *trainer[T]) openStream() {
	lo, hi := t.shares.Of(t.plan.LargestBatch)
	layout := t.streamed.layout
	c := stream.Config{
		Team:     t.team,
		Node:     t.group(t.team),
		Log:      t.log,
		Blocks:   t.streamed.blocks,
		Sample:   &t.data.Train.Samples,
		Values:   simd.ElementOf[T](),
		Layout:   layout,
		Seed:     t.Seed,
		Shuffle:  t.Shuffle,
		Grain:    t.schedule.FullBatch(),
		Epochs:   t.schedule.MostSamples / layout.Rows,
		Weight:   hi - lo,
		AllLanes: len(t.team.Nodes()) == 1 || !t.Shuffle || t.plan.Asynchronous,
		Limit:    t.memory(),
		Window:   t.streamed.window,
	}
	if t.AutoBatch {
		least, _ := plan.BatchBounds(t.Batching)
		c.Grain = min(least, layout.Rows)
	}
	if lists := t.plan.Data.Lists; lists != nil {
		c.Longest = lists.Longest
	}
	t.stream = stream.Open(c)
}

// loadFirstWindow counts as part of loading the data. It is collective.
func (t *trainer[T]) loadFirstWindow() error {
	if t.finished() {
		return nil
	}
	err := t.loadWindow()
	t.loadSeconds += t.stream.Waited.Seconds()
	t.stream.Waited = 0
	return err
}

// loadWindow makes the window of the state's place the current one. If that has no rows, it moves the place on,
// and may so end an epoch. It is collective.
func (t *trainer[T]) loadWindow() error {
	at := &t.state.Place
	if t.stream.Has(*at) {
		return nil
	}
	err := t.stream.Load(*at)
	if _, isBadData := errors.AsType[stream.DataError](err); isBadData {
		return t.stopAtBadData(err)
	}
	if met, ok := errors.AsType[*dataset.NewClassesError](err); ok {
		return t.stopAtNewClasses(met)
	}
	if err != nil || at.Column < t.stream.Deal.Columns {
		return err
	}
	*at = t.streamed.layout.After(*at)
	t.schedule = t.schedule.At(t.schedule.Batch, t.position())
	if at.Window > 0 {
		return nil
	}
	if t.state.StartsEpoch(t.state.Step) {
		return fmt.Errorf("%s has no rows to train on", t.Data)
	}
	return t.endEpoch()
}

// summariseStream is collective.
func (t *trainer[T]) summariseStream(s *Summary) {
	if t.streamed == nil {
		return
	}
	t.stream.Stop()
	layout := &t.streamed.layout
	s.Stream = &Streamed{
		Bytes:       t.streamed.blocks.Size(),
		Window:      t.streamed.window,
		Windows:     layout.Windows,
		Lanes:       layout.Lanes,
		LeftOut:     t.stream.LeftOut,
		WaitSeconds: t.stream.Waited.Seconds(),
	}
	read := ranks.Gather(t.team, t.streamed.blocks.BytesRead())
	for _, node := range t.team.Nodes() {
		sum := int64(0)
		for _, rank := range node {
			sum += read[rank]
		}
		s.Stream.BytesRead = append(s.Stream.BytesRead, sum)
	}
	if len(t.state.History) > 0 {
		s.Rows = t.state.History[0].Samples
	}
}

// waitedSeconds returns about how much of the run's time has gone between windows.
func (t *trainer[T]) waitedSeconds() float64 {
	if t.stream == nil || t.state.Step == t.firstStep {
		return 0
	}
	share := float64(t.state.Step-t.firstStep) / float64(t.state.Step)
	return min(t.stream.Waited.Seconds()/share, t.state.Seconds)
}
