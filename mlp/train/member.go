package train

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/ensemble"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/plan"
)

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

// An outcome is what a member leaves when it finishes or is stopped.
type outcome struct {
	Summary *Summary
	Report  *metrics.Report

	weights []byte // the content of a model file, if it finished
	trace   metrics.Trace
	seconds float64 // from the start of the job until rank 0 heard of it
}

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
	if last.Outcome, err = json.Marshal(outcome{Summary: s, Report: r}); err != nil {
		return err
	}
	m.Post(last)
	return nil
}

// A Member is the result of one network of an ensemble. Its metrics are those of its own fold.
type Member struct {
	Steps     int     `json:"steps"`
	Epochs    int     `json:"epochs"`
	BestEpoch int     `json:"best_epoch,omitzero"`
	Loss      float64 `json:"loss"`
	ValidationMetrics
}

func memberOf(s *Summary) Member {
	return Member{
		Steps:             s.Steps,
		Epochs:            s.Epochs,
		BestEpoch:         s.BestEpoch,
		Loss:              s.Loss,
		ValidationMetrics: s.ValidationMetrics,
	}
}

func (m Member) describe() string {
	length := fmt.Sprintf("%d epochs", m.Epochs)
	if m.BestEpoch > 0 {
		length = fmt.Sprintf("epoch %d is the best of %d", m.BestEpoch, m.Epochs)
	}
	return length + metrics.Describe(m.metrics(), ", ", "validation")
}
