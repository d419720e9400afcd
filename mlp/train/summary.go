package train

import (
	"fmt"
	"strings"

	"github.com/convoy/convoy/mlp/internal/async"
	"github.com/convoy/convoy/mlp/internal/budget"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/metrics"
)

// SummaryName is the summary's name in a run's folder.
const SummaryName = checkpoint.SummaryName

// Metrics are a model's scores on held-out rows. Those that do not apply are nil.
type Metrics = checkpoint.Metrics

// ValidationMetrics are a model's scores on the validation rows. Those that do not apply are nil.
type ValidationMetrics struct {
	ValSamples  int      `json:"val_samples,omitempty"`
	ValLoss     *float64 `json:"val_loss,omitempty"`
	ValAccuracy *float64 `json:"val_accuracy,omitempty"`
	ValRMSE     *float64 `json:"val_rmse,omitempty"`
	ValQuality  *Quality `json:"val_quality,omitzero"`
}

func asValidation(m Metrics) ValidationMetrics {
	return ValidationMetrics{m.TestSamples, m.TestLoss, m.TestAccuracy, m.TestRMSE, m.TestQuality}
}

func (v ValidationMetrics) metrics() Metrics {
	return Metrics{TestSamples: v.ValSamples, TestLoss: v.ValLoss, TestAccuracy: v.ValAccuracy, TestRMSE: v.ValRMSE}
}

// A Summary is the result of a run. Its counts and times include those before it was resumed.
type Summary struct {
	Ranks   int `json:"ranks"`
	Steps   int `json:"steps"`
	Samples int `json:"samples"`
	// Seconds is the whole training loop, without loading. In sync mode it also leaves out scoring and saving.
	Seconds          float64 `json:"seconds"`
	SamplesPerSecond float64 `json:"samples_per_second"`
	// Loss is the mean over the last epoch or, in a run of one epoch, over its last tenth.
	Loss float64 `json:"loss"`
	// Metrics are those of the test set. Without one, they repeat the validation metrics.
	Metrics
	ValidationMetrics
	HasTestSet bool `json:"has_test_set"`
	// StuckLayers are those that a warning has named.
	StuckLayers []StuckLayer `json:"stuck_layers,omitzero"`

	Phases      Phases   `json:"phases"` // the mean of the ranks'
	RankPhases  []Phases `json:"rank_phases"`
	LoadSeconds float64  `json:"load_seconds"`
	// Checkpoints are those written since the run last started, and CheckpointSeconds is the time of them all.
	Checkpoints       int     `json:"checkpoints"`
	CheckpointSeconds float64 `json:"checkpoint_seconds"`

	Memory      Memory      `json:"memory"`
	Utilisation Utilisation `json:"utilisation"`
	Stream      *Streamed   `json:"stream,omitempty"`
	Packing     *Packing    `json:"packing,omitempty"`
	// Shares are the ranks' parts of a batch, with Balance.
	// BytesSent is all ranks' traffic for sparse gradients since the run last started.
	Shares    []float64 `json:"shares,omitempty"`
	BytesSent int       `json:"bytes_sent,omitempty"`

	Epochs    int    `json:"epochs"`
	BestEpoch int    `json:"best_epoch,omitempty"` // whose weights the model has, when stopping early
	ResumedAt int    `json:"resumed_at_step,omitempty"`
	Stopped   bool   `json:"stopped,omitempty"`
	Out       string `json:"out"`

	// Folds and Members are of an ensemble. Its steps and samples are the sums of the members', its loss is their
	// mean and its epochs are their most. Its validation metrics are those of all rows, each by the member that had
	// it in its fold. Its seconds include the members' scoring.
	Folds   int      `json:"folds,omitzero"`
	Members []Member `json:"members,omitzero"`

	Rows         int    `json:"training_rows"`
	Widths       []int  `json:"widths"`
	Activation   string `json:"activation"`
	LossFunction string `json:"loss_function"`
	Optimizer    string `json:"optimizer"`
	Precision    string `json:"precision"`
	Batch        int    `json:"batch"`

	Mode           string  `json:"mode"`
	Pushes         *Pushes `json:"pushes,omitempty"`
	Servers        []int   `json:"servers,omitzero"` // the ranks that hold the weights in an asynchronous mode
	Aggregate      string  `json:"aggregate"`
	DedicatedRoot  bool    `json:"dedicated_root"`
	Device         string  `json:"device"`
	Nodes          int     `json:"nodes"`
	Threads        int     `json:"threads"` // of all ranks together
	Oversubscribed bool    `json:"oversubscribed"`
	Forecast
}

// Idle returns the ranks that the run's settings left without samples: the servers, or a dedicated rank 0.
func (s *Summary) Idle() []int {
	if s.Servers == nil && s.DedicatedRoot {
		return []int{0}
	}
	return s.Servers
}

// Packing compares the tokens in an epoch's batches with
// their number if each batch were padded to its longest sequence.
type Packing struct {
	Tokens int     `json:"tokens"`
	Padded int     `json:"padded"`
	Saved  float64 `json:"saved"` // the share
}

// Phases divide a rank's seconds among fetching data, computing, communicating and waiting.
type Phases = metrics.Phases

// Memory is the limit and the use of rank 0's node, or of the first worker's GPU, in bytes.
type Memory = budget.Memory

// Pushes counts what the workers of an asynchronous run sent, since it last started.
type Pushes = async.Pushes

// String gives the summary as a person reads it.
func (s *Summary) String() string {
	text := s.describeRun()
	s.eachQuality(func(set string, q *Quality) { text += q.Describe("  ", set) })
	return text
}

// eachQuality visits that of the validation rows and that of the test set, where there is one.
func (s *Summary) eachQuality(visit func(set string, q *Quality)) {
	if s.ValQuality != nil {
		visit("validation", s.ValQuality)
	}
	if s.HasTestSet && s.TestQuality != nil {
		visit("test", s.TestQuality)
	}
}

func (s *Summary) describeRun() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Training took %.3f seconds for %d processes.\n", s.Seconds, s.Ranks)
	scores := metrics.Describe(s.metrics(), ", ", "validation")
	if s.HasTestSet || s.ValLoss == nil {
		scores += metrics.Describe(s.Metrics, ", ", "test")
	}
	fmt.Fprintf(&b, "  loss %.4g%s\n", s.Loss, scores)
	if s.Members != nil {
		fmt.Fprintf(&b, "  the model is the mean of %d members; each row was validated by the one that had not seen it\n",
			s.Folds)
	}
	if s.BestEpoch > 0 {
		fmt.Fprintf(&b, "  the model is that of epoch %d, the best of %d\n", s.BestEpoch, s.Epochs)
	}
	fmt.Fprintf(&b, "  %d steps, %d samples, %.0f samples/s\n", s.Steps, s.Samples, s.SamplesPerSecond)
	if s.Pushes != nil {
		b.WriteString(s.Pushes.String())
	}
	p, percent := s.Phases, 100/s.Seconds
	fmt.Fprintf(&b, "  time: data %.0f%%, compute %.0f%%, communication %.0f%%, waiting %.0f%%\n",
		p.Data*percent, p.Compute*percent, p.Communication*percent, p.Waiting*percent)
	b.WriteString(s.Utilisation.describe(s.Device))
	if m := s.Memory; m.MicroBatch > 0 {
		fmt.Fprintf(&b, "  memory: %s of %s, in micro-batches of %d\n",
			budget.Size(m.Measured), budget.Size(m.Limit), m.MicroBatch)
	}
	if n := s.Memory.Refused; n > 0 {
		fmt.Fprintf(&b, "  allocations refused for want of memory: %d\n", n)
	}
	if p := s.Packing; p != nil {
		fmt.Fprintf(&b, "  packing saved %.0f%% of the batches' memory: %d tokens, against %d with padding\n",
			100*p.Saved, p.Tokens, p.Padded)
	}
	if s.Shares != nil {
		fmt.Fprintf(&b, "  the ranks' shares of a batch: %.2f\n", s.Shares)
	}
	if s.Stopped {
		fmt.Fprintf(&b, "  stopped with a checkpoint; to go on, run the same command with --out %s\n", s.Out)
	} else {
		fmt.Fprintf(&b, "  model and reports: %s\n", s.Out)
	}
	return b.String()
}

// DescribeMetrics gives the metrics as a person reads them.
func DescribeMetrics(m Metrics) string {
	text := metrics.Describe(m, "", "test")
	if m.TestQuality != nil {
		text += "\n" + strings.TrimSuffix(m.TestQuality.Describe("  ", "test"), "\n")
	}
	return text
}
