package report

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/convoy/convoy/internal/durable"
	"github.com/convoy/convoy/internal/page"
	"github.com/convoy/convoy/internal/sheet"
)

func (r *Report) title() string {
	return fmt.Sprintf("%s scaling of %s", strings.ToUpper(r.Scaling[:1])+r.Scaling[1:], r.Workload)
}

func (row *Row) phases() []float64 {
	return []float64{row.Phases.Data, row.Phases.Compute, row.Phases.Communication, row.Phases.Waiting}
}

var phaseNames = []string{"data", "compute", "communication", "waiting"}

func (row *Row) label() string {
	if row.Oversubscribed {
		return fmt.Sprint(row.Ranks, "*")
	}
	return fmt.Sprint(row.Ranks)
}

func (r *Report) table() [][]string {
	table := [][]string{{
		"processes", "mode", "threads", "batch", "runs", "seconds", "predicted", "spread", "samples/s",
		"speed-up", "efficiency", "loss", "data", "compute", "comm", "waiting",
	}}
	for _, row := range r.Rows {
		spread := "-"
		if row.Repeats > 1 {
			spread = percent((row.MaxSeconds - row.MinSeconds) / row.Seconds)
		}
		predicted := "-"
		if row.PredictedSeconds > 0 {
			predicted = fmt.Sprintf("%#.4g", row.PredictedSeconds)
		}
		cells := strings.Split(fmt.Sprintf("%s\n%s\n%d\n%d\n%d\n%#.4g\n%s\n%s\n%.0f\n%.2f\n%s\n%#.4g",
			row.label(), row.Mode, row.Threads, row.Batch,
			row.Repeats, row.Seconds, predicted, spread,
			row.SamplesPerSecond, row.Speedup, percent(row.Efficiency), row.Loss), "\n")
		for _, seconds := range row.phases() {
			cells = append(cells, percent(seconds/row.Seconds))
		}
		table = append(table, cells)
	}
	for _, p := range r.Projections {
		table = append(table, p.cells(len(table[0])))
	}
	return table
}

// cells returns a projection's row of the table, which marks each figure that the measured rows have too.
func (p *Projection) cells(columns int) []string {
	cells := []string{
		fmt.Sprint(p.Ranks), p.Mode, fmt.Sprint(p.Threads), fmt.Sprint(p.Batch), "projected",
		fmt.Sprintf("~%#.4g", p.Seconds), fmt.Sprintf("%#.4g", p.PredictedSeconds), "-",
		fmt.Sprintf("~%.0f", p.SamplesPerSecond), fmt.Sprintf("~%.2f", p.Speedup), "~" + percent(p.Efficiency),
	}
	return append(cells, slices.Repeat([]string{"-"}, columns-len(cells))...)
}

func (r *Report) notes() []string {
	notes := []string{
		"Seconds are medians, and spread is their range. Speed-up and efficiency are against the first row.",
	}
	if slices.ContainsFunc(r.Rows, func(row Row) bool { return row.Oversubscribed }) {
		notes = append(notes,
			"* Oversubscribed: there are more threads than cores, so the row says little about scaling.")
	}
	if slices.ContainsFunc(r.Rows, func(row Row) bool { return row.PredictedSeconds > 0 }) {
		notes = append(notes, "Predicted is the plan's formula, for Zen 5 cores and a network of 100 Gbit/s.")
	}
	if r.Projections != nil {
		notes = append(notes, "~ Projected: these counts were not run.")
	}
	return append(notes, r.Notes...)
}

// String gives the report as a table for a terminal.
func (r *Report) String() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, cells := range r.table() {
		fmt.Fprintln(w, strings.Join(cells, "\t")+"\t")
	}
	_ = w.Flush() // a builder cannot fail
	return fmt.Sprintf("%s\n\n%s\n%s\n\n%s\n", r.title(), &b, strings.Join(r.notes(), "\n"), r.Bottleneck)
}

// Save writes report.csv, report.json and report.html in a folder. It replaces only the files of an earlier report.
func (r *Report) Save(folder string) error {
	if err := CheckFolder(folder); err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	return cmp.Or(
		durable.Write(filepath.Join(folder, csvName), r.writeCSV),
		durable.Write(filepath.Join(folder, jsonName), func(w io.Writer) error { return json.NewEncoder(w).Encode(r) }),
		durable.Write(filepath.Join(folder, PageName), r.page().Write))
}

func (r *Report) writeCSV(w io.Writer) error {
	records := [][]string{strings.Fields(`ranks mode nodes threads batch oversubscribed
		repeats seconds min_seconds max_seconds
		samples_per_second speedup efficiency loss data_seconds compute_seconds communication_seconds waiting_seconds
		predicted_seconds projected projected_seconds`)}
	for _, row := range r.Rows {
		var record []string
		settings := []any{
			row.Ranks, sheet.Inert(row.Mode), row.Nodes, row.Threads, row.Batch, row.Oversubscribed, row.Repeats,
		}
		for _, value := range settings {
			record = append(record, fmt.Sprint(value))
		}
		numbers := []float64{
			row.Seconds, row.MinSeconds, row.MaxSeconds, row.SamplesPerSecond, row.Speedup, row.Efficiency, row.Loss,
		}
		for _, x := range append(numbers, row.phases()...) {
			record = append(record, number(x))
		}
		predicted := ""
		if row.PredictedSeconds > 0 {
			predicted = number(row.PredictedSeconds)
		}
		records = append(records, append(record, predicted, "false", ""))
	}
	for _, p := range r.Projections {
		records = append(records, p.record(len(records[0])))
	}
	return csv.NewWriter(w).WriteAll(records)
}

// record returns a projection's line of the CSV file. Every column of measurements is empty.
func (p *Projection) record(columns int) []string {
	launch := []string{
		fmt.Sprint(p.Ranks), sheet.Inert(p.Mode), fmt.Sprint(p.Nodes), fmt.Sprint(p.Threads), fmt.Sprint(p.Batch),
		"false", "0",
	}
	times := []string{number(p.PredictedSeconds), "true", number(p.Seconds)}
	return slices.Concat(launch, make([]string, columns-len(launch)-len(times)), times)
}

func number(x float64) string { return fmt.Sprintf("%.9g", x) }

// figures are what the charts show of a launch.
type figures struct{ seconds, speedup, efficiency float64 }

// lines has a line for each series, and one for its projections. With predicted, it also has the plan's seconds.
func (r *Report) lines(title, unit string, predicted bool, value func(figures) float64) page.Chart {
	chart := page.Chart{Title: title, X: "processes", Y: unit, Doubling: true}
	for _, rows := range r.allSeries() {
		name := rows[0].series()
		measured := page.Series{Name: name}
		planned := page.Series{Name: name + ", predicted", Style: page.Dashed}
		projected := page.Series{Name: name + ", projected", Style: page.Hollow}
		for _, row := range rows {
			measured.Add(float64(row.Ranks), value(figures{row.Seconds, row.Speedup, row.Efficiency}))
			if predicted && row.PredictedSeconds > 0 {
				planned.Add(float64(row.Ranks), row.PredictedSeconds)
			}
		}
		for _, p := range r.Projections {
			if p.series != name {
				continue
			}
			projected.Add(float64(p.Ranks), value(figures{p.Seconds, p.Speedup, p.Efficiency}))
			if predicted {
				planned.Add(float64(p.Ranks), p.PredictedSeconds)
			}
		}
		planned.Sort()
		chart.Series = append(chart.Series, measured, planned, projected)
	}
	return chart
}

func (r *Report) page() *page.Page {
	speedup := r.lines("Speed-up", "times the first row", false, func(f figures) float64 { return f.speedup })
	ideal := page.Series{Name: "ideal", Guide: true}
	split := page.Chart{Title: "Where the time goes", X: "% of the time"}
	for _, name := range phaseNames {
		split.Series = append(split.Series, page.Series{Name: name})
	}
	for _, row := range slices.Backward(r.Rows) {
		ideal.Add(float64(row.Ranks), float64(row.Ranks)/float64(r.Rows[0].Ranks))
		split.Bars = append(split.Bars, row.label()+" "+row.Mode)
		for i, seconds := range row.phases() {
			split.Series[i].Add(0, 100*seconds/row.Seconds)
		}
	}
	speedup.Series = append(speedup.Series, ideal)
	return &page.Page{Title: r.title(), Lead: r.Bottleneck, Table: r.table(), Notes: r.notes(), Charts: []page.Chart{
		r.lines("Time", "seconds", true, func(f figures) float64 { return f.seconds }), speedup,
		r.lines("Efficiency", "%", false, func(f figures) float64 { return 100 * f.efficiency }), split,
	}}
}
