package train

import (
	"fmt"
	"strings"

	"github.com/convoy/convoy/mlp/internal/async"
	"github.com/convoy/convoy/mlp/internal/budget"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/mlp/internal/summary"
)

// A Summary is the result of a run. Its fields are the keys of summary.json, which docs/training.md explains.
// Its counts and times include those before it was resumed.
type Summary = summary.Summary

// ValidationMetrics are a model's scores on the validation rows. Those that do not apply are nil.
type ValidationMetrics = summary.ValidationMetrics

// A Member is the result of one network of an ensemble. Its metrics are those of its own fold.
type Member = summary.Member

// Utilisation is how busy the devices were, as shares of the time.
type Utilisation = summary.Utilisation

// Streamed is what a run that streams its data has read, since it last started.
type Streamed = summary.Streamed

// Packing compares the tokens in an epoch's batches with their number if each batch were padded.
type Packing = summary.Packing

// A Forecast is what a run's plan expected of it.
type Forecast = summary.Forecast

// A Launch is a way to run a summary's workload, with the same threads on each rank.
type Launch = summary.Launch

// SummaryName is the summary's name in a run's folder.
const SummaryName = checkpoint.SummaryName

// Metrics are a model's scores on held-out rows. Those that do not apply are nil.
type Metrics = checkpoint.Metrics

// Phases divide a rank's seconds among fetching data, computing, communicating and waiting.
type Phases = metrics.Phases

// Memory is the limit and the use of rank 0's node, or of the first worker's GPU, in bytes.
type Memory = budget.Memory

// Pushes counts what the workers of an asynchronous run sent, since it last started.
type Pushes = async.Pushes

// A Workload is all that a step's predicted time depends on, apart from the batch and the ranks.
type Workload = plan.Workload

// Idling says how a run's batch is too small for its ranks. In an ensemble, those are one member's.
type Idling = plan.Idling

// An Aggregation describes a value of --aggregate.
type Aggregation = plan.Aggregate

// Quality is a model's metrics beside those of a constant, and its confusion matrix.
type Quality = quality.Report

// A StuckLayer is a hidden layer most of whose units are constant over a sample of the training rows.
type StuckLayer = metrics.StuckLayer

// Progress is how far a run has come. That of an ensemble adds up its members' steps and samples.
type Progress = metrics.Progress

// DescribeMetrics gives the metrics as a person reads them.
func DescribeMetrics(m Metrics) string { return summary.DescribeMetrics(m) }

// Shape writes a network's widths as 784-256-10.
func Shape(widths []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(widths), "[]"), " ", "-")
}
