package metrics

import (
	"bytes"
	"fmt"

	"github.com/convoy/convoy/internal/page"
)

// membersTable has the members' tables one after another, with a last column that numbers the members.
func (r *Report) membersTable() (text []byte) {
	for i, member := range r.Members {
		header, rows, _ := bytes.Cut(member.table(), []byte("\n"))
		if i == 0 {
			text = fmt.Appendf(text, "%s,member\n", header)
		}
		for row := range bytes.Lines(rows) {
			text = fmt.Appendf(text, "%s,%d\n", bytes.TrimSuffix(row, []byte("\n")), i+1)
		}
	}
	return text
}

// membersCharts has a chart for each curve of a member's page, with a line for each of the first members.
func (r *Report) membersCharts() (charts []page.Chart) {
	const mostLines = 10
	bests := map[int]*page.Series{} // by the chart of held-out rows that they mark
	for i, member := range r.Members[:min(len(r.Members), mostLines)] {
		at := 0
		for _, chart := range member.page().Charts {
			best := chart.Series[len(chart.Series)-1]
			chart.Series = chart.Series[:len(chart.Series)-1]
			for _, series := range chart.Series {
				if i == 0 {
					charts = append(charts, chartOfOne(chart, series))
				}
				series.Name = fmt.Sprint("member ", i+1)
				charts[at].Series = append(charts[at].Series, series)
				at++
			}
			if i == 0 {
				bests[at-1] = &page.Series{Name: "best epochs", Ringed: true}
			}
			bests[at-1].Extend(best)
		}
	}
	for at, best := range bests {
		charts[at].Series = append(charts[at].Series, *best)
	}
	return charts
}

// chartOfOne returns an empty chart for one of a chart's series.
func chartOfOne(chart page.Chart, series page.Series) page.Chart {
	if len(chart.Series) > 1 {
		chart.Title += ", " + series.Name
	}
	chart.Series = nil
	return chart
}
