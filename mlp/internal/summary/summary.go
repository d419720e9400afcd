// Package summary has the result of a run: its fields, its text, its advice, and its file.
// Package train gives these types to programs, under the same names.
package summary

import (
	"github.com/convoy/convoy/mlp/internal/async"
	"github.com/convoy/convoy/mlp/internal/budget"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/quality"
)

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
	checkpoint.Metrics
	ValidationMetrics
	HasTestSet bool `json:"has_test_set"`
	// StuckLayers are those that a warning has named.
	StuckLayers []metrics.StuckLayer `json:"stuck_layers,omitzero"`

	Phases      metrics.Phases   `json:"phases"` // the mean of the ranks'
	RankPhases  []metrics.Phases `json:"rank_phases"`
	LoadSeconds float64          `json:"load_seconds"`
	// Checkpoints are those written since the run last started, and CheckpointSeconds is the time of them all.
	Checkpoints       int     `json:"checkpoints"`
	CheckpointSeconds float64 `json:"checkpoint_seconds"`

	Memory      budget.Memory `json:"memory"`
	Utilisation Utilisation   `json:"utilisation"`
	Stream      *Streamed     `json:"stream,omitempty"`
	Packing     *Packing      `json:"packing,omitempty"`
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

	Mode           string        `json:"mode"`
	Pushes         *async.Pushes `json:"pushes,omitempty"`
	Servers        []int         `json:"servers,omitzero"` // the ranks that hold the weights in an asynchronous mode
	Aggregate      string        `json:"aggregate"`
	DedicatedRoot  bool          `json:"dedicated_root"`
	Device         string        `json:"device"`
	Nodes          int           `json:"nodes"`
	Threads        int           `json:"threads"` // of all ranks together
	Oversubscribed bool          `json:"oversubscribed"`
	Forecast
}

// Idle returns the ranks that the run's settings left without samples: the servers, or a dedicated rank 0.
func (s *Summary) Idle() []int {
	if s.Servers == nil && s.DedicatedRoot {
		return []int{0}
	}
	return s.Servers
}

// MeanBatch returns the samples in a step, on average.
func (s *Summary) MeanBatch() int { return max((s.Samples+s.Steps/2)/max(s.Steps, 1), 1) }

// ValidationMetrics are a model's scores on the validation rows. Those that do not apply are nil.
type ValidationMetrics struct {
	ValSamples  int             `json:"val_samples,omitempty"`
	ValLoss     *float64        `json:"val_loss,omitempty"`
	ValAccuracy *float64        `json:"val_accuracy,omitempty"`
	ValRMSE     *float64        `json:"val_rmse,omitempty"`
	ValQuality  *quality.Report `json:"val_quality,omitzero"`
}

// AsValidation returns scores as those of validation rows.
func AsValidation(m checkpoint.Metrics) ValidationMetrics {
	return ValidationMetrics{m.TestSamples, m.TestLoss, m.TestAccuracy, m.TestRMSE, m.TestQuality}
}

func (v ValidationMetrics) metrics() checkpoint.Metrics {
	return checkpoint.Metrics{
		TestSamples:  v.ValSamples,
		TestLoss:     v.ValLoss,
		TestAccuracy: v.ValAccuracy,
		TestRMSE:     v.ValRMSE,
	}
}

// Packing compares the tokens in an epoch's batches with
// their number if each batch were padded to its longest sequence.
type Packing struct {
	Tokens int     `json:"tokens"`
	Padded int     `json:"padded"`
	Saved  float64 `json:"saved"` // the share
}

// Streamed is what a run that streams its data has read, since it last started.
type Streamed struct {
	// Bytes is the size of the files, and BytesRead what each node has read of them, with the sample.
	Bytes     int64   `json:"bytes"`
	BytesRead []int64 `json:"bytes_read"`
	// Window is the memory of a window, and Windows their number in an epoch.
	Window  int `json:"window"`
	Windows int `json:"windows"`
	Lanes   int `json:"lanes"`
	// LeftOut counts the rows that had no target.
	LeftOut int `json:"rows_left_out"`
	// WaitSeconds is the time that rank 0 spent between windows.
	WaitSeconds float64 `json:"wait_seconds"`
}
