package train

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/convoy/convoy/internal/durable"
	"github.com/convoy/convoy/internal/page"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
)

const metricsName, lossPageName, traceName = "metrics.csv", "loss.html", "trace.json"

// writeReports returns the summary that the folder then holds. It is written last, and so shows that the rest is there.
func (j *job) writeReports(s *Summary, history []checkpoint.Epoch, spans []span) ([]byte, error) {
	var earlier Summary
	encoded, err := os.ReadFile(j.folder.Join(SummaryName))
	if err == nil && json.Unmarshal(encoded, &earlier) == nil && s.ResumedAt == s.Steps && earlier.Steps == s.Steps && !earlier.Stopped {
		j.log.Info("the run had finished already; this is its summary")
		return encoded, nil
	}
	err = durable.Write(j.folder.Join(metricsName), func(w io.Writer) error { return j.writeMetrics(w, history) })
	if err == nil {
		err = durable.Write(j.folder.Join(lossPageName), j.lossPage(s, history).Write)
	}
	if err == nil && spans != nil {
		err = durable.Write(j.folder.Join(traceName), func(w io.Writer) error { return writeTrace(w, spans) })
	}
	if err == nil {
		encoded, err = json.MarshalIndent(s, "", "  ")
	}
	if err != nil {
		return nil, err
	}
	return encoded, durable.Bytes(j.folder.Join(SummaryName), append(encoded, '\n'))
}

// writeMetrics leaves the test columns empty beside validation rows, since a test set is then scored only at the end.
func (j *job) writeMetrics(w io.Writer, history []checkpoint.Epoch) error {
	text := []byte("epoch,step,samples,seconds,lr,loss,test_loss,test_accuracy,test_rmse," +
		"val_loss,val_accuracy,val_rmse\n")
	for i, e := range history {
		text = fmt.Appendf(text, "%d,%d,%d,%.6g,%.6g", i+1, e.Step, e.Samples, e.Seconds, e.Rate)
		var test, val Metrics
		if j.data.Validation != nil {
			val = e.Metrics
		}
		if j.data.Validation == nil || j.data.Test == nil {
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
	_, err := w.Write(text)
	return err
}

func (j *job) lossPage(s *Summary, history []checkpoint.Epoch) *page.Page {
	training, heldOut, quality := page.Series{Name: "training"}, page.Series{Name: "held out"}, page.Series{Name: "held out"}
	axis, unit := "epoch", j.epochSteps
	if j.varies {
		axis, unit = "step", 1
	}
	epochs := func(step int) float64 { return float64(step) / float64(unit) }
	for _, p := range j.state.Curve {
		training.Add(epochs(p.Step), p.Loss)
	}
	metric := "accuracy"
	for i, e := range history {
		if e.TestLoss == nil || i%(len(history)/1000+1) > 0 {
			continue
		}
		if heldOut.Add(epochs(e.Step), *e.TestLoss); e.TestRMSE != nil {
			metric = "RMSE"
			quality.Add(epochs(e.Step), *e.TestRMSE)
		} else {
			quality.Add(epochs(e.Step), *e.TestAccuracy)
		}
	}
	return &page.Page{
		Title: fmt.Sprintf("Training of a %s network", Shape(j.net.Widths)), Preformatted: s.String(),
		Charts: []page.Chart{
			{Title: "Loss", X: axis, Y: string(j.net.Loss), Series: []page.Series{training, heldOut}, LogY: true},
			{Title: "Held-out " + metric, X: axis, Y: metric, Series: []page.Series{quality}},
		},
	}
}

// writeTrace writes the Trace Event format, which Perfetto opens. Times are in microseconds.
func writeTrace(file io.Writer, spans []span) error {
	w := bufio.NewWriter(file) // it keeps its first error for Flush
	for i, s := range spans {
		rank, opening := i/maxSpans, ","
		if i == 0 {
			opening = `{"displayTimeUnit":"ns","traceEvents":[`
		}
		if i%maxSpans == 0 {
			fmt.Fprintf(w, "%s\n"+`{"ph":"M","name":"process_name","pid":%d,"tid":0,"args":{"name":"rank %[2]d"}}`, opening, rank)
		}
		if s.length > 0 {
			fmt.Fprintf(w, ",\n"+`{"ph":"X","name":%q,"pid":%d,"tid":0,"ts":%.3f,"dur":%.3f}`, phaseNames[s.phase], rank, float64(s.start)/1e3, float64(s.length)/1e3)
		}
	}
	fmt.Fprintln(w, "\n]}")
	return w.Flush()
}
