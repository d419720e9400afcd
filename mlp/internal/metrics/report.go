package metrics

import (
	"fmt"
	"strconv"

	"github.com/convoy/convoy/internal/durable"
	"github.com/convoy/convoy/internal/page"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/plan"
)

// The names of the reports in a run's folder.
const (
	TableName = "metrics.csv"
	PageName  = "loss.html"
	TraceName = "trace.json"
)

// A Report is what a run's folder shows of its progress.
type Report struct {
	Title, Summary string
	Loss           kernels.Loss
	Schedule       *plan.Schedule
	History        []checkpoint.Epoch
	Curve          []checkpoint.Point
	BestEpoch      int // from 1, or 0
	Trace          Trace

	HasValidation, HasTest bool

	// Members has the reports of an ensemble's networks, in place of a schedule, a history and a curve.
	Members []*Report

	tables []page.Table
}

// Write writes the table, the page and any trace.
func (r *Report) Write(folder *checkpoint.Folder) error {
	if err := durable.Bytes(folder.Join(TableName), r.table()); err != nil {
		return err
	}
	if err := durable.Write(folder.Join(PageName), r.page().Write); err != nil {
		return err
	}
	if r.Trace == nil {
		return nil
	}
	return durable.Write(folder.Join(TraceName), r.Trace.Write)
}

// table leaves the test columns empty beside validation rows, since a test set is then scored only at the end.
func (r *Report) table() []byte {
	if r.Members != nil {
		return r.membersTable()
	}
	text := []byte("epoch,step,samples,seconds,lr,loss,test_loss,test_accuracy,test_rmse," +
		"val_loss,val_accuracy,val_rmse\n")
	for i, e := range r.History {
		text = fmt.Appendf(text, "%d,%d,%d,%.6g,%.6g", i+1, e.Step, e.Samples, e.Seconds, e.Rate)
		var test, val checkpoint.Metrics
		if r.HasValidation {
			val = e.Metrics
		}
		if !r.HasValidation || !r.HasTest {
			test = e.Metrics
		}
		for _, x := range []*float64{
			&e.Loss, test.TestLoss, test.TestAccuracy, test.TestRMSE, val.TestLoss, val.TestAccuracy, val.TestRMSE,
		} {
			text = append(text, ',')
			if x != nil {
				text = strconv.AppendFloat(text, *x, 'g', -1, 64)
			}
		}
		text = append(text, '\n')
	}
	return text
}

func (r *Report) page() *page.Page {
	if r.Members != nil {
		return &page.Page{Title: r.Title, Preformatted: r.Summary, Charts: r.membersCharts(), Tables: r.tables}
	}
	const mostEpochs = 1000 // that are drawn
	axis, unit := "epoch", float64(r.Schedule.EpochSteps)
	if r.Schedule.Varies {
		axis, unit = "step", 1
	}
	training := page.Series{Name: "training"}
	for _, p := range r.Curve {
		training.Add(float64(p.Step)/unit, p.Loss)
	}
	heldOut := page.Series{Name: "held out"}
	quality := page.Series{Name: "held out"}
	bestLoss := page.Series{Name: fmt.Sprint("best epoch, ", r.BestEpoch), Ringed: true}
	bestQuality := bestLoss
	metric := "accuracy"
	for i, e := range r.History {
		isBest := i+1 == r.BestEpoch
		if e.TestLoss == nil || (i%(len(r.History)/mostEpochs+1) > 0 && !isBest) {
			continue
		}
		x := float64(e.Step) / unit
		score := e.TestAccuracy
		if e.TestRMSE != nil {
			metric = "RMSE"
			score = e.TestRMSE
		}
		heldOut.Add(x, *e.TestLoss)
		quality.Add(x, *score)
		if isBest {
			bestLoss.Add(x, *e.TestLoss)
			bestQuality.Add(x, *score)
		}
	}
	return &page.Page{
		Title:        r.Title,
		Preformatted: r.Summary,
		Charts: []page.Chart{
			{Title: "Loss", X: axis, Y: string(r.Loss), Series: []page.Series{training, heldOut, bestLoss}, LogY: true},
			{Title: "Held-out " + metric, X: axis, Y: metric, Series: []page.Series{quality, bestQuality}},
		},
		Tables: r.tables,
	}
}
