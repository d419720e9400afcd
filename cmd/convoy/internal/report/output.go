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
		"processes", "mode", "threads", "batch", "runs", "seconds", "spread", "samples/s",
		"speed-up", "efficiency", "loss", "data", "compute", "comm", "waiting",
	}}
	for _, row := range r.Rows {
		spread := "-"
		if row.Repeats > 1 {
			spread = percent((row.MaxSeconds - row.MinSeconds) / row.Seconds)
		}
		cells := strings.Split(fmt.Sprintf("%s\n%s\n%d\n%d\n%d\n%#.4g\n%s\n%.0f\n%.2f\n%s\n%#.4g",
			row.label(), row.Mode, row.Threads, row.Batch,
			row.Repeats, row.Seconds, spread,
			row.SamplesPerSecond, row.Speedup, percent(row.Efficiency), row.Loss), "\n")
		for _, seconds := range row.phases() {
			cells = append(cells, percent(seconds/row.Seconds))
		}
		table = append(table, cells)
	}
	return table
}

func (r *Report) notes() []string {
	notes := []string{
		"Seconds are medians, and spread is their range. Speed-up and efficiency are against the first row.",
	}
	if slices.ContainsFunc(r.Rows, func(row Row) bool { return row.Oversubscribed }) {
		notes = append(notes,
			"* Oversubscribed: there are more threads than cores, so the row says little about scaling.")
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
		samples_per_second speedup efficiency loss data_seconds compute_seconds communication_seconds waiting_seconds`)}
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
			record = append(record, fmt.Sprintf("%.9g", x))
		}
		records = append(records, record)
	}
	return csv.NewWriter(w).WriteAll(records)
}

// lines has a series for each mode.
func (r *Report) lines(title, unit string, value func(Row) float64) page.Chart {
	chart := page.Chart{Title: title, X: "processes", Y: unit, Doubling: true}
	for _, row := range r.Rows {
		i := slices.IndexFunc(chart.Series, func(s page.Series) bool { return s.Name == row.Mode })
		if i < 0 {
			i, chart.Series = len(chart.Series), append(chart.Series, page.Series{Name: row.Mode})
		}
		chart.Series[i].Add(float64(row.Ranks), value(row))
	}
	return chart
}

func (r *Report) page() *page.Page {
	speedup := r.lines("Speed-up", "times the first row", func(row Row) float64 { return row.Speedup })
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
		r.lines("Time", "seconds", func(row Row) float64 { return row.Seconds }), speedup,
		r.lines("Efficiency", "%", func(row Row) float64 { return 100 * row.Efficiency }), split,
	}}
}
