package metrics

import (
	"github.com/convoy/convoy/internal/page"
	"github.com/convoy/convoy/mlp/internal/quality"
)

// AddQuality gives the page the tables of the named set's report.
func (r *Report) AddQuality(set string, q *quality.Report) {
	caption := "Scores on the " + set + " rows"
	if q.Positive != "" {
		caption += ", with " + q.Positive + " as the positive class"
	}
	r.tables = append(r.tables, page.Table{Caption: caption, Rows: q.ScoreTable("")})
	if matrix := q.ConfusionTable(); matrix != nil {
		r.tables = append(r.tables, page.Table{Caption: "Confusion matrix of the " + set + " rows", Rows: matrix})
	}
}
