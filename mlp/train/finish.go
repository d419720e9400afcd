package train

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/mlp/internal/schema"
	"github.com/convoy/convoy/mlp/internal/summary"
	"github.com/convoy/convoy/spmd"
)

// finish writes the last checkpoint, and then the model and the reports.
func (t *trainer[T]) finish(stopped bool) (*Summary, error) {
	s := t.summarise(stopped)
	t.backlog.Show() // for good
	history := t.state.History
	if !stopped && !t.schedule.EndsEpoch(t.position()) { // the reports have the partial epoch, and the state does not
		epoch, err := t.measure()
		if err != nil {
			return nil, err
		}
		history = append(slices.Clip(history), epoch)
		if t.beatsBest(epoch) {
			s.BestEpoch = len(history)
		}
	}
	if t.state.Step > t.firstStep {
		if err := t.save(); err != nil {
			return nil, err
		}
	}
	s.Checkpoints = t.saves
	s.CheckpointSeconds = t.saveTime.Seconds()

	t.readAverage()
	weights := t.scored()
	if s.BestEpoch > 0 && s.BestEpoch == t.state.BestEpoch {
		weights = t.best
	}
	if !stopped {
		if err := t.addMetrics(s, weights, history); err != nil {
			return nil, err
		}
		if err := t.checkLayers(s, weights); err != nil {
			return nil, err
		}
		if t.Patience > 0 && t.Epochs == 0 && t.Steps == 0 && !t.outOfPatience() {
			t.log.Warnf("the default of %d epochs ended the run before --patience did; give more in --epochs", s.Epochs)
		}
	}
	report := t.report(history)
	report.BestEpoch = s.BestEpoch
	if t.member != nil {
		return s, ranks.OnRoot(t.team, func() error {
			m, err := t.modelOf(weights)
			return cmp.Or(err, t.member.finish(s, report, m))
		})
	}
	encoded, err := ranks.FromRoot(t.team, func() ([]byte, error) {
		if !stopped {
			if err := t.saveModel(model.FileName, weights); err != nil {
				return nil, err
			}
		}
		return t.writeReports(s, report)
	})
	if err != nil {
		return nil, err
	}
	return s, json.Unmarshal(encoded, s)
}

// addMetrics gives the summary the scores of the model's weights.
func (t *trainer[T]) addMetrics(s *Summary, weights []T, history []checkpoint.Epoch) (err error) {
	s.Metrics = history[cmp.Or(s.BestEpoch, len(history))-1].Metrics
	if t.watched() != nil && t.member == nil { // an ensemble's folds are assessed together
		isLatest := s.BestEpoch == 0 || s.BestEpoch == len(history)
		if s.TestQuality, err = t.qualityOf(weights, isLatest); err != nil {
			return err
		}
	}
	if t.data.Validation == nil {
		return nil
	}
	s.ValidationMetrics = summary.AsValidation(s.Metrics)
	if t.data.Test != nil {
		s.Metrics, err = t.scoreOnce(t.netWeights(weights), t.data.Test, quality.New(t.data.Schema))
	}
	return err
}

// report returns what the reports show, beside the summary. It is collective.
func (t *trainer[T]) report(history []checkpoint.Epoch) *metrics.Report {
	return &metrics.Report{
		Title:         fmt.Sprintf("Training of a %s network", Shape(t.net.Widths)),
		Loss:          t.net.Loss,
		Schedule:      &t.schedule,
		History:       history,
		Curve:         t.state.Curve,
		Trace:         t.clock.GatherTrace(t.team),
		HasValidation: t.data.Validation != nil,
		HasTest:       t.data.Test != nil,
	}
}

func (t *trainer[T]) summarise(stopped bool) *Summary {
	state := &t.state
	s := &Summary{
		Ranks:            t.team.Size(),
		Steps:            state.Step,
		Samples:          state.Samples,
		Seconds:          state.Seconds,
		SamplesPerSecond: float64(state.Samples) / max(state.Seconds, 1e-9),
		Loss:             metrics.FinalLoss(state),
		HasTestSet:       t.data.Test != nil,
		LoadSeconds:      t.loadSeconds,
		Shares:           t.shares.Balanced,
		Epochs:           t.schedule.Epoch(t.position()),
		BestEpoch:        state.BestEpoch,
		ResumedAt:        t.firstStep,
		Stopped:          stopped,
		Out:              t.Out,
		Rows:             t.rows(),
		Widths:           t.net.Widths,
		Activation:       string(t.net.Activation),
		LossFunction:     string(t.net.Loss),
		Optimizer:        t.Optimizer.Name,
		Precision:        t.precision(),
		Batch:            t.schedule.Batch,
		Mode:             t.Mode,
		Pushes:           t.pushes,
		Aggregate:        t.plan.Aggregate,
		DedicatedRoot:    t.plan.DedicatedRoot,
		Device:           "cpu",
		Nodes:            len(t.team.Nodes()),
	}
	if t.devices.OnGPUs {
		s.Device = "cuda"
	}
	if t.exchange != nil {
		s.Servers = t.exchange.Servers()
	}
	s.Forecast = t.forecast(s)
	t.addRanks(s)
	s.Memory = t.budget.Report()
	s.Utilisation = t.utilisation(s)
	s.Packing = t.packing()
	t.summariseStream(s)
	return s
}

// addRanks gives the summary the figures that each rank has its own of.
func (t *trainer[T]) addRanks(s *Summary) {
	type figures struct {
		phases    Phases
		bytesSent int
	}
	own := figures{phases: t.phases(), bytesSent: t.store.BytesSent()}
	for _, f := range ranks.Gather(t.team, own) {
		s.RankPhases = append(s.RankPhases, f.phases)
		s.Phases.Add(f.phases, 1/float64(s.Ranks))
		s.BytesSent += f.bytesSent
	}
	s.Threads, s.Oversubscribed = t.countThreads(t.team)
}

// countThreads returns those of all ranks together, and whether any rank has too few cores. It is collective.
func (c *Common) countThreads(team *spmd.Team) (all int, crowded bool) {
	own := c.threads(team)
	for _, threads := range ranks.Gather(team, own) {
		all += threads
	}
	return all, !ranks.All(team, !team.Crowded() && own <= team.Cores())
}

// phases takes a lone GPU's computing from its own timers, since the host runs ahead of it.
// That GPU is idle only for want of batches.
func (t *trainer[T]) phases() Phases {
	seconds, steps := t.state.Seconds, t.state.Step-t.firstStep
	switch {
	case !t.traits.OneDevice:
	case t.shares.Own() == 0:
		return Phases{Waiting: seconds}
	case t.device.CUDA != nil && steps > 0:
		busy := min(t.device.Busy().Seconds()*float64(t.state.Step)/float64(steps), seconds)
		return Phases{Data: seconds - busy, Compute: busy}
	}
	waited := t.waitedSeconds()
	phases := t.clock.Split(seconds - waited)
	phases.Data += waited
	return phases
}

// packing counts the first epoch's batches, up to a million rows.
func (t *trainer[T]) packing() *Packing {
	if lists := t.data.Schema.Lists; lists == nil || lists.Format != schema.Tokens || t.streamed != nil {
		return nil
	}
	p := &Packing{}
	var rows []int
	for order := t.orderOf(0, 0); order.Start < min(t.schedule.Rows, 1<<20); order.Start += len(rows) {
		n := t.batchAt(&order)
		rows = slices.Grow(rows[:0], n)[:n]
		order.Rows(rows, 0)
		longest := 0
		for _, row := range rows {
			length := t.data.Train.Sparse.Length(row)
			p.Tokens += length
			longest = max(longest, length)
		}
		p.Padded += n * longest
	}
	p.Saved = 1 - float64(max(p.Tokens, 1))/float64(max(p.Padded, 1))
	return p
}

func (t *trainer[T]) utilisation(s *Summary) (u Utilisation) {
	var workers Phases
	idle := s.Idle()
	for rank, p := range s.RankPhases {
		if !slices.Contains(idle, rank) {
			workers.Add(p, 1)
		}
	}
	u.Compute = workers.Compute / max(workers.Sum(), 1e-300)
	used := u.Compute
	if t.devices.OnGPUs {
		sums := []float64{t.readings.GPU, t.readings.Memory, t.readings.Readings}
		collectives.Allreduce(t.team, sums, sums, spmd.Sum)
		if readings := sums[2]; readings > 0 {
			u.GPU = new(sums[0] / readings)
			u.GPUMemory = new(sums[1] / readings)
			used = *u.GPU
		}
	}
	const underused, longEnough = 0.6, 0.1
	if used < underused && s.Seconds > longEnough {
		u.Advice = s.Advise(workers, !t.Balance && !t.plan.Asynchronous)
	}
	return u
}

func (t *trainer[T]) forecast(s *Summary) Forecast {
	return Forecast{
		Strategy:         string(t.plan.Strategy),
		PredictedSeconds: float64(s.Steps) * t.plan.StepTime(s.MeanBatch()),
		Workload:         t.plan.Workload(),
		Idling:           t.plan.Idling(),
	}
}

// writeReports returns the summary that the folder then holds.
func (j *job) writeReports(s *Summary, report *metrics.Report) ([]byte, error) {
	if earlier := s.Earlier(j.folder); earlier != nil {
		j.log.Info("the run had finished already; this is its summary")
		return earlier, nil
	}
	return s.Write(j.folder, report)
}
