package train

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"runtime/debug"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/ensemble"
	"github.com/convoy/convoy/mlp/internal/inference"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/mlp/internal/summary"
)

// A foldsRun is one rank's part in a run with --folds. Its members are trained as runs of their own, but they write no
// files: they report to rank 0, which keeps one checkpoint, one model and one set of reports for them all.
type foldsRun[T simd.Float] struct {
	*job
	layout  ensemble.Layout
	lanes   ensemble.Lanes
	state   checkpoint.State         // of the whole: its settings and its seconds
	resumed []*checkpoint.Checkpoint // by member; nil for one that had not begun

	// The rest is rank 0's.
	roll     *ensemble.Roll
	members  summary.Ensemble
	warned   map[string]bool
	saves    int
	saveTime time.Duration
}

// trainFolds does the rest of a run with --folds, in a precision.
func (j *job) trainFolds[T simd.Float](ctx context.Context) (_ *Summary, err error) {
	defer cuda.Catch(&err)
	defer j.closeFolder()
	f := &foldsRun[T]{job: j, warned: map[string]bool{}}
	if err := f.prepare(); err != nil {
		return nil, err
	}
	f.showProgress(Progress{Loss: math.NaN(), Members: f.Folds})
	f.team.Barrier()
	f.roll = ensemble.NewRoll(f.resumed)
	f.members = summary.Ensemble{Layout: f.layout, Outcomes: make([]*summary.Outcome, f.Folds)}
	training := ensemble.Job[report]{
		World:  f.team,
		Layout: f.layout,
		Lanes:  f.lanes,
		Train:  f.trainMember,
		Hear:   f.hear,
	}
	if err := training.Run(ctx); err != nil {
		return nil, err
	}
	return f.finish()
}

// prepare deals out the members, and takes up any checkpoint.
func (f *foldsRun[T]) prepare() error {
	servers := 0
	if f.asynchronous() {
		servers = max(f.Servers, 1)
	} else if f.DedicatedRoot {
		servers = 1
	}
	f.layout = ensemble.NewLayout(ensemble.Request{
		Members: f.Folds,
		Ranks:   f.team.Size(),
		Servers: servers,
		OneTeam: f.aggregate().ByMPI,
		GPUs:    f.devices.OnGPUs,
	})
	const arrays = 16 // of a member's weights, moments and best weights, and the copies that are on their way to a file
	memberBytes := arrays * simd.Allocated[T](kernels.NewLayout[T](f.net).Size)
	fitting := f.memory() / 2 / f.team.Node().Size() / memberBytes
	f.lanes = f.layout.LanesOf(f.team.Rank(), f.threads(f.team), fitting)
	debug.FreeOSMemory() // what loading has left

	request := f.request[T]()
	resumed, err := f.openFolder(&f.state, request.ScalesRate())
	if err != nil {
		return err
	}
	f.resumed = make([]*checkpoint.Checkpoint, f.Folds)
	if resumed != nil {
		f.resumed, err = resumed.Split(f.Folds)
		if err != nil {
			return fmt.Errorf("the checkpoint in %s: %w; choose another --out", f.Out, err)
		}
		current := f.state.Settings
		f.state = resumed.State
		f.applyChanges(&f.state, current)
		f.changeMembers(current)
		f.log.Infof("resuming %s at step %d of all its members together", f.Out, f.state.Step)
	}
	if spare := f.layout.Spare(); spare > 0 {
		f.log.Warnf("%d of the %d ranks stay idle, since the %d members take teams of one size",
			spare, f.team.Size(), f.Folds)
	}
	f.log.Infof("folds: %d members on %d rows, %d at a time; the first is as follows",
		f.Folds, f.data.Train.Rows(), f.layout.Teams*f.lanes.Running)
	return nil
}

// changeMembers applies --change to the members now, since this job may be stopped before it begins some of them.
func (f *foldsRun[T]) changeMembers(current []checkpoint.Setting) {
	quiet := new(*f.job)
	quiet.log = zap.NewNop().Sugar()
	for _, c := range f.resumed {
		if c != nil {
			quiet.applyChanges(&c.State, current)
		}
	}
}

func (f *foldsRun[T]) showProgress(p Progress) {
	if f.OnProgress != nil {
		f.OnProgress(p)
	}
}

// hear takes in a member's report, on rank 0.
func (f *foldsRun[T]) hear(member int, r report) error {
	f.roll.Tick()
	switch {
	case r.Message != "":
		f.relay(member, r)
	case r.Checkpoint != nil:
		c, err := checkpoint.Parse(fmt.Sprint("the checkpoint of member ", member+1), r.Checkpoint)
		if err != nil {
			return err
		}
		f.roll.Keep(member, c)
	case r.Outcome != nil:
		if err := f.hearOutcome(member, r); err != nil {
			return err
		}
	default:
		if f.roll.Advance(member, r.Progress) {
			f.showProgress(f.roll.Progress())
		}
		if f.roll.SaveDue(f.CheckpointEvery) {
			return f.team.Busy(f.save)
		}
	}
	return nil
}

// relay logs a line of a member's log. A warning that several members have is given once.
func (f *foldsRun[T]) relay(member int, r report) {
	if !r.isWarning() {
		f.log.Log(r.Level, r.Message)
	} else if !f.warned[r.Message] {
		f.warned[r.Message] = true
		f.log.Logf(r.Level, "member %d: %s", member+1, r.Message)
	}
}

func (f *foldsRun[T]) hearOutcome(member int, r report) error {
	o := &summary.Outcome{Model: r.Model, Trace: r.Trace, Seconds: f.roll.Seconds()}
	if err := json.Unmarshal(r.Outcome, o); err != nil {
		return err
	}
	f.members.Outcomes[member] = o
	if !o.Summary.Stopped {
		f.roll.Finish(member)
		f.log.Infof("member %d/%d: %s", member+1, f.Folds, o.Summary.AsMember())
	}
	return nil
}

// save writes the checkpoint, on rank 0, unless the folder has it already.
func (f *foldsRun[T]) save() error {
	start := time.Now()
	c := f.roll.TakeCheckpoint(f.state)
	if c == nil {
		return nil
	}
	f.log.Debugf("checkpoint at step %d", c.Step)
	err := f.folder.Save(c)
	f.saves++
	f.saveTime += time.Since(start)
	return err
}

// finish writes the last checkpoint, and then the model and the reports.
func (f *foldsRun[T]) finish() (*Summary, error) {
	threads, crowded := f.countThreads(f.team)
	var s *Summary
	content, err := ranks.FromRoot(f.team, func() ([]byte, error) {
		s = f.summarise(threads, crowded)
		if err := f.save(); err != nil || s.Stopped {
			return nil, err
		}
		return f.members.Model()
	})
	if err != nil {
		return nil, err
	}
	var scores Summary
	if len(content) > 0 {
		if err := f.score(&scores, content); err != nil {
			return nil, err
		}
	}
	encoded, err := ranks.FromRoot(f.team, func() ([]byte, error) {
		s.Metrics = scores.Metrics
		s.ValidationMetrics = scores.ValidationMetrics
		s.Checkpoints = f.saves
		s.CheckpointSeconds = f.saveTime.Seconds()
		if !s.Stopped {
			if err := f.folder.SaveModel(content); err != nil {
				return nil, err
			}
		}
		title := fmt.Sprintf("Training of %d networks of %s", f.Folds, Shape(f.net.Widths))
		return f.writeReports(s, f.members.Report(title, s.HasTestSet))
	})
	if err != nil {
		return nil, err
	}
	s = &Summary{}
	return s, json.Unmarshal(encoded, s)
}

// score gives a summary the cross-validated metrics, for which each row is predicted by the one member that has not
// seen it, and the whole ensemble's metrics on any test set.
func (f *foldsRun[T]) score(s *Summary, content []byte) error {
	whole, err := model.ParseWhole(model.FileName, content)
	if err != nil {
		return err
	}
	options := inference.Options{Device: "cpu", Threads: f.threads(f.team), Log: f.log}
	if f.devices.OnGPUs {
		options.Device = "auto"
	}
	var held kernels.Score
	tally := quality.New(whole.Schema)
	for i, member := range whole.Members() {
		own, err := inference.Score(f.team, member, f.data.Folds[i].Validation, tally, options)
		if err != nil {
			return err
		}
		held.Add(own)
	}
	s.Metrics, err = metrics.Sum(f.team, held, tally, f.data.Train, f.net.Loss)
	s.ValidationMetrics = summary.AsValidation(s.Metrics)
	if err != nil || f.data.Test == nil {
		return err
	}
	tally = quality.New(whole.Schema)
	own, err := inference.Score(f.team, whole, f.data.Test, tally, options)
	if err == nil {
		s.Metrics, err = metrics.Sum(f.team, own, tally, f.data.Test, f.net.Loss)
	}
	return err
}

// summarise returns all of the summary but its metrics.
func (f *foldsRun[T]) summarise(threads int, crowded bool) *Summary {
	s := f.members.Summarise(f.roll.Sum(f.state))
	s.Nodes = len(f.team.Nodes())
	s.Threads = threads
	s.Oversubscribed = crowded
	s.ResumedAt = f.state.Step
	s.Rows = f.data.Train.Rows()
	s.HasTestSet = f.data.Test != nil
	_, s.PredictedSeconds, _ = s.Predict(Launch{Ranks: s.Ranks, Nodes: s.Nodes, Batch: s.MeanBatch(), Steps: s.Steps})
	return s
}

// A member is what a job that trains one fold has in place of a folder.
type member struct {
	*ensemble.Member[report]
	settings []checkpoint.Setting   // of the whole run
	resumed  *checkpoint.Checkpoint // or nil
	sharers  int                    // about how many members use the node's memory at once
}

// A report is one thing that a member tells rank 0: a line of its log, a checkpoint, its outcome or else its progress.
type report struct {
	Message string
	Level   zapcore.Level

	Checkpoint []byte

	Outcome []byte // as JSON
	Model   []byte
	Trace   metrics.Trace

	Progress Progress
}

func (r *report) isWarning() bool { return r.Level >= zap.WarnLevel }

// trainMember trains one fold as a run of its own.
func (f *foldsRun[T]) trainMember(ctx context.Context, m *ensemble.Member[report]) error {
	j := new(*f.job)
	j.member = &member{
		Member:   m,
		settings: f.state.Settings,
		resumed:  f.resumed[m.Number],
		sharers:  f.lanes.Open * max(f.team.Node().Size()/m.Team.Node().Size(), 1),
	}
	j.team = m.Team
	j.folder = nil
	j.Threads = f.lanes.Threads
	j.Seed = sampler.Mix(f.Seed, uint64(m.Number))
	j.CheckpointEvery -= f.CheckpointEvery / 2 // so that rank 0 has a recent one whenever it writes
	j.Trace = f.Trace && m.Number < f.layout.Teams
	j.data = new(*f.data)
	j.data.Train = f.data.Folds[m.Number].Train
	j.data.Validation = f.data.Folds[m.Number].Validation
	j.data.Test = nil
	if f.init != nil {
		all := f.init.Members()
		j.init = all[m.Number%len(all)]
	}
	if m.Team.Rank() < plan.FirstGPURank(m.Team.Size()) {
		j.devices.GPU = nil
	}
	j.log = zap.NewNop().Sugar()
	j.OnProgress = nil
	if m.Team.Rank() == 0 {
		j.reportToRoot()
	}
	if _, err := j.train[T](ctx); err != nil {
		return fmt.Errorf("member %d: %w", m.Number+1, err)
	}
	return nil
}

// reportToRoot has a member's progress and warnings go to rank 0, and also all that the first says before it starts.
func (j *job) reportToRoot() {
	m := j.member
	level := zap.NewAtomicLevelAt(zap.WarnLevel)
	if m.Number == 0 {
		level.SetLevel(zap.DebugLevel)
	}
	core := zapcore.NewCore(zapcore.NewConsoleEncoder(zapcore.EncoderConfig{}), zapcore.AddSync(io.Discard), level)
	j.log = zap.New(core, zap.Hooks(func(e zapcore.Entry) error {
		m.Post(report{Message: e.Message, Level: e.Level})
		return nil
	})).Sugar()
	j.OnProgress = func(p Progress) {
		level.SetLevel(zap.WarnLevel)
		m.Post(report{Progress: p})
		m.Yield()
	}
}

func (m *member) save(c *checkpoint.Checkpoint) error {
	content, err := c.Encode()
	if err == nil {
		m.Post(report{Checkpoint: content})
	}
	return err
}

// finish hands over a member's outcome, with its model unless it was stopped.
func (m *member) finish(s *Summary, r *metrics.Report, trained *model.Model) (err error) {
	last := report{Trace: r.Trace}
	r.Trace = nil
	if !s.Stopped {
		if last.Model, err = trained.Encode(); err != nil {
			return err
		}
	}
	if last.Outcome, err = json.Marshal(summary.Outcome{Summary: s, Report: r}); err != nil {
		return err
	}
	m.Post(last)
	return nil
}
