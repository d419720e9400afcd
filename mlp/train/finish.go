package train

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/mlp/checkpoint"
	"github.com/convoy/convoy/mlp/data"
	"github.com/convoy/convoy/mlp/internal/model"
)

// finish writes the last checkpoint, and then the model and the reports.
func (t *trainer[T]) finish(stopped bool) (*Summary, error) {
	s, history := t.summarise(stopped), t.state.History
	if !stopped && !t.endsEpoch(t.state.Step, t.state.Samples) {
		epoch, err := t.measure()
		if err != nil {
			return nil, err
		}
		if history = append(history[:len(history):len(history)], epoch); t.beatsBest(epoch) {
			s.BestEpoch = len(history)
		}
	}
	if t.state.Step > t.firstStep {
		if err := t.save(); err != nil {
			return nil, err
		}
	}
	s.Checkpoints, s.CheckpointSeconds = t.saves, t.saving.Seconds()
	weights, err := t.parameters.W, error(nil)
	if s.BestEpoch > 0 && s.BestEpoch == t.state.BestEpoch {
		weights = t.best
	}
	if !stopped {
		if err := t.addMetrics(s, weights, history); err != nil {
			return nil, err
		}
		if t.Patience > 0 && t.Epochs == 0 && t.Steps == 0 && !t.outOfPatience() {
			t.log.Warnf("the default of %d epochs ended the run before --patience did; give more in --epochs", s.Epochs)
		}
	}
	spans := t.gatherSpans()
	encoded, err := fromRoot(t.team, func() ([]byte, error) {
		if !stopped {
			if err := t.saveModel(model.FileName, weights); err != nil {
				return nil, err
			}
		}
		return t.writeReports(s, history, spans)
	})
	if err != nil {
		return nil, err
	}
	return s, json.Unmarshal(encoded, s)
}

// addMetrics gives the summary the scores of the model's weights.
func (t *trainer[T]) addMetrics(s *Summary, weights []T, history []checkpoint.Epoch) error {
	s.Metrics = history[cmp.Or(s.BestEpoch, len(history))-1].Metrics
	if t.data.Validation == nil {
		return nil
	}
	s.ValidationMetrics = asValidation(s.Metrics)
	if t.data.Test == nil {
		return nil
	}
	var err error
	s.Metrics, err = t.scoreOnce(t.netWeights(weights), t.data.Test)
	return err
}

func (t *trainer[T]) summarise(stopped bool) *Summary {
	state := &t.state
	s := &Summary{
		Ranks: t.team.Size(), Steps: state.Step, Samples: state.Samples, Seconds: state.Seconds,
		SamplesPerSecond: float64(state.Samples) / max(state.Seconds, 1e-9), Loss: t.finalLoss(), LoadSeconds: t.loadSeconds,
		Epochs: t.epoch(), BestEpoch: state.BestEpoch, ResumedAt: t.firstStep, Stopped: stopped, Out: t.Out,
		HasTestSet: t.data.Test != nil,
		Rows:       t.data.Train.Rows(), Widths: t.net.Widths,
		Activation: string(t.net.Activation), LossFunction: string(t.net.Loss),
		Shares: t.shares, Optimizer: t.Optimizer.Name, Precision: t.Precision, Batch: t.Batch,
		Mode: t.Mode, Pushes: t.pushes, Aggregate: t.Aggregate, DedicatedRoot: t.DedicatedRoot, Device: "cpu", Nodes: len(t.team.Nodes()),
	}
	if t.onGPUs {
		s.Device = "cuda"
	}
	type report struct {
		Phases
		threads, bytesSent int
		crowded            bool
	}
	reports, threads := make([]report, s.Ranks), t.threads(t.team)
	collectives.Allgather(t.team, reports, []report{{t.phases(), threads, t.bytesSent, t.team.Crowded() || threads > t.team.Cores()}})
	for _, r := range reports {
		s.RankPhases, s.Threads, s.Oversubscribed = append(s.RankPhases, r.Phases), s.Threads+r.threads, s.Oversubscribed || r.crowded
		s.Phases.Add(r.Phases, 1/float64(s.Ranks))
		s.BytesSent += r.bytesSent
	}
	s.Memory, s.Utilisation, s.Packing = t.reportMemory(), t.utilisation(s), t.packing()
	return s
}

// packing counts the first epoch's batches, up to a million rows.
func (j *job) packing() *Packing {
	if lists := j.data.Schema.Lists; lists == nil || lists.Format != data.Tokens {
		return nil
	}
	p, rows := &Packing{}, []int{}
	for order := j.orderOf(0, 0); order.Start < min(j.rows, 1<<20); order.Start += len(rows) {
		n, longest := j.batchAt(&order), 0
		rows = slices.Grow(rows[:0], n)[:n]
		order.Rows(rows, 0)
		for _, row := range rows {
			length := j.data.Train.Sparse.Length(row)
			p.Tokens, longest = p.Tokens+length, max(longest, length)
		}
		p.Padded += n * longest
	}
	p.Saved = 1 - float64(max(p.Tokens, 1))/float64(max(p.Padded, 1))
	return p
}

// phases takes a lone GPU's computing from its own timers, since the host runs ahead of it. It is idle only for want of batches.
func (t *trainer[T]) phases() Phases {
	if steps := t.state.Step - t.firstStep; t.solo() && (t.idle() || !t.onGPUs && t.team.Rank() > 0) {
		return Phases{Waiting: t.state.Seconds}
	} else if t.gpuDevice != nil && t.solo() && steps > 0 {
		busy := min((t.gpuBusy+t.gpuDevice.Busy()).Seconds()*float64(t.state.Step)/float64(steps), t.state.Seconds)
		return Phases{Data: t.state.Seconds - busy, Compute: busy}
	}
	return t.clock.split(t.state.Seconds)
}

// gatherSpans returns each rank's trace on rank 0. Unused places are zero.
func (t *trainer[T]) gatherSpans() (all []span) {
	if !t.Trace {
		return nil
	}
	if t.team.Rank() == 0 {
		all = make([]span, maxSpans*t.team.Size())
	}
	collectives.Gather(t.team, all, t.clock.spans[:maxSpans], 0)
	return all
}
