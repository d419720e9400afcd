package train

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/ensemble"
	"github.com/convoy/convoy/mlp/internal/inference"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/mlp/internal/ranks"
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
	outcomes []*outcome // by member; nil for one that has not returned
	warned   map[string]bool
	saves    int
	saveTime time.Duration
}

// trainFolds does the rest of a run with --folds, in a precision.
func (j *job) trainFolds[T simd.Float](ctx context.Context) (_ *Summary, err error) {
	defer cuda.Catch(&err)
	defer j.closeFolder()
	f := &foldsRun[T]{job: j, outcomes: make([]*outcome, j.Folds), warned: map[string]bool{}}
	if err := f.prepare(); err != nil {
		return nil, err
	}
	f.showProgress(Progress{Loss: math.NaN(), Members: f.Folds})
	f.team.Barrier()
	f.roll = ensemble.NewRoll(f.resumed)
	members := ensemble.Job[report]{World: f.team, Layout: f.layout, Lanes: f.lanes, Train: f.trainMember, Hear: f.hear}
	if err := members.Run(ctx); err != nil {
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
	o := &outcome{weights: r.Model, trace: r.Trace, seconds: f.roll.Seconds()}
	if err := json.Unmarshal(r.Outcome, o); err != nil {
		return err
	}
	f.outcomes[member] = o
	if !o.Summary.Stopped {
		f.roll.Finish(member)
		f.log.Infof("member %d/%d: %s", member+1, f.Folds, memberOf(o.Summary).describe())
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
		s = f.summarise()
		s.Threads = threads
		s.Oversubscribed = crowded
		if err := f.save(); err != nil || s.Stopped {
			return nil, err
		}
		return f.joinMembers()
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
		return f.writeReports(s, f.report())
	})
	if err != nil {
		return nil, err
	}
	s = &Summary{}
	return s, json.Unmarshal(encoded, s)
}

// joinMembers returns the content of the ensemble's file.
func (f *foldsRun[T]) joinMembers() ([]byte, error) {
	var members []*model.Model
	for i, o := range f.outcomes {
		m, err := model.ParseWhole(fmt.Sprint("member ", i+1), o.weights)
		if err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	return model.Join(members).Encode()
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
	s.ValidationMetrics = asValidation(s.Metrics)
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

// summarise returns all of the summary but its metrics. A member that this job has not begun has no outcome.
func (f *foldsRun[T]) summarise() *Summary {
	s := new(*f.outcomes[0].Summary)
	state := f.roll.Sum(f.state)
	s.Ranks = f.team.Size()
	s.Nodes = len(f.team.Nodes())
	s.Steps = state.Step
	s.Samples = state.Samples
	s.Seconds = state.Seconds
	s.SamplesPerSecond = float64(s.Samples) / max(s.Seconds, 1e-9)
	s.ResumedAt = f.state.Step
	s.Rows = f.data.Train.Rows()
	s.HasTestSet = f.data.Test != nil
	s.Folds = f.Folds
	s.Loss = 0
	s.BestEpoch = 0
	s.BytesSent = 0
	s.Shares = nil
	s.StuckLayers = nil
	returned := slices.DeleteFunc(slices.Clone(f.outcomes), func(o *outcome) bool { return o == nil })
	s.Stopped = len(returned) < f.Folds
	for _, o := range returned {
		s.Stopped = s.Stopped || o.Summary.Stopped
		s.Loss += o.Summary.Loss / float64(len(returned))
		s.Epochs = max(s.Epochs, o.Summary.Epochs)
		s.StuckLayers = append(s.StuckLayers, o.Summary.StuckLayers...)
		s.BytesSent += o.Summary.BytesSent
		s.Members = append(s.Members, memberOf(o.Summary))
	}
	if s.Stopped {
		s.Members = nil
	}
	_, s.PredictedSeconds, _ = s.Predict(Launch{Ranks: s.Ranks, Nodes: s.Nodes, Batch: s.MeanBatch(), Steps: s.Steps})
	f.addRanks(s)
	return s
}

// addRanks divides each rank's time as its members did theirs. The time after its last member is waiting.
func (f *foldsRun[T]) addRanks(s *Summary) {
	s.Phases = Phases{}
	s.RankPhases = nil
	s.DedicatedRoot = s.DedicatedRoot || f.layout.TeamOf(0) == ensemble.NoTeam
	inTeam := s.Servers
	s.Servers = nil
	for team := range f.layout.Teams {
		for _, server := range inTeam {
			s.Servers = append(s.Servers, f.layout.FirstOf(team)+server)
		}
	}
	for rank := range s.Ranks {
		team := f.layout.TeamOf(rank)
		first := f.layout.FirstOf(team)
		var sum Phases
		busy := 0.0
		for _, member := range f.layout.MembersOf(team) {
			if o := f.outcomes[member]; o != nil {
				sum.Add(o.Summary.RankPhases[rank-first], 1)
				busy = max(busy, s.Seconds*o.seconds/f.roll.Seconds())
			}
		}
		phases := Phases{Waiting: s.Seconds - busy}
		phases.Add(sum, busy/max(sum.Sum(), 1e-300))
		s.RankPhases = append(s.RankPhases, phases)
		s.Phases.Add(phases, 1/float64(s.Ranks))
	}
}

// report joins the members' reports. Its trace has the first member of each team.
func (f *foldsRun[T]) report() *metrics.Report {
	r := &metrics.Report{Title: fmt.Sprintf("Training of %d networks of %s", f.Folds, Shape(f.net.Widths))}
	for _, o := range f.outcomes {
		if o != nil {
			o.Report.HasTest = f.data.Test != nil
			r.Members = append(r.Members, o.Report)
		}
	}
	for team := 0; team < f.layout.Teams && f.Trace; team++ {
		r.Trace = r.Trace.With(f.layout.FirstOf(team), f.outcomes[team].trace)
	}
	return r
}
