package quality

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

// Scores are metrics of some predictions. Those that do not apply, or that the rows leave undefined, are nil.
type Scores struct {
	Accuracy         *float64 `json:"accuracy,omitzero"`
	BalancedAccuracy *float64 `json:"balanced_accuracy,omitzero"` // the mean of the classes' recalls
	// F1 and AUC are those of the positive class of two, and otherwise the mean of each class's against the rest.
	F1      *float64 `json:"f1,omitzero"`
	AUC     *float64 `json:"auc,omitzero"`
	LogLoss *float64 `json:"log_loss,omitzero"`

	RMSE *float64 `json:"rmse,omitzero"`
	MAE  *float64 `json:"mae,omitzero"`
	R2   *float64 `json:"r2,omitzero"`
}

// A Report has a model's scores, beside those of the constant that does best on the same rows.
type Report struct {
	Scores
	Constant Scores `json:"constant"`

	// Positive is the second of two classes.
	Positive string `json:"positive_class,omitzero"`
	// Confusion has a row for each of the Classes, with the weight of its rows that were given each class.
	Classes   []string    `json:"classes,omitzero"`
	Confusion [][]float64 `json:"confusion,omitzero"`
}

func (r *Report) setAUC(auc *float64) {
	if auc != nil {
		r.AUC = auc
		r.Constant.AUC = new(0.5)
	}
}

// CountAsWrong corrects the accuracies for a share of the rows that was left out, since the model lacks their classes.
func (r *Report) CountAsWrong(share float64) {
	if r.Accuracy != nil {
		*r.Accuracy *= 1 - share
		*r.Constant.Accuracy *= 1 - share
	}
}

// ScoreTable returns the cells of a table with a row of headings, one for the model, and one for the constant.
func (r *Report) ScoreTable(corner string) [][]string {
	table := [][]string{{corner}, {"model"}, {"constant"}}
	column := func(name string, model, constant *float64) {
		if model != nil {
			table[0] = append(table[0], name)
			table[1] = append(table[1], formatScore(model))
			table[2] = append(table[2], formatScore(constant))
		}
	}
	column("accuracy", r.Accuracy, r.Constant.Accuracy)
	column("balanced accuracy", r.BalancedAccuracy, r.Constant.BalancedAccuracy)
	column("F1", r.F1, r.Constant.F1)
	column("AUC", r.AUC, r.Constant.AUC)
	column("log loss", r.LogLoss, r.Constant.LogLoss)
	column("RMSE", r.RMSE, r.Constant.RMSE)
	column("MAE", r.MAE, r.Constant.MAE)
	column("R²", r.R2, r.Constant.R2)
	return table
}

func formatScore(x *float64) string {
	switch {
	case x == nil:
		return "-"
	case math.Abs(*x) >= 1e3 && math.Abs(*x) < 1e9:
		return fmt.Sprintf("%.0f", *x)
	}
	return fmt.Sprintf("%.4g", *x)
}

// ConfusionTable returns the cells of the matrix with its headings, or nil if there is none.
func (r *Report) ConfusionTable() [][]string {
	if r.Confusion == nil {
		return nil
	}
	table := [][]string{append([]string{`actual \ predicted`}, r.Classes...)}
	for class, weights := range r.Confusion {
		row := []string{r.Classes[class]}
		for _, weight := range weights {
			row = append(row, formatScore(&weight))
		}
		table = append(table, row)
	}
	return table
}

// Describe gives the named set's report as a person reads it on a console, with a matrix only for a few classes.
func (r *Report) Describe(indent, set string) string {
	const mostClasses = 10
	text := aligned(indent, r.ScoreTable(set))
	if len(r.Classes) <= mostClasses {
		text += aligned(indent+"  ", r.ConfusionTable())
	}
	return text
}

// aligned shortens long cells, and escapes what a terminal would not show as it is.
func aligned(indent string, table [][]string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range table {
		var cells []string
		for _, cell := range row {
			if strings.ContainsFunc(cell, func(c rune) bool { return !strconv.IsPrint(c) || c == utf8.RuneError }) {
				cell = strconv.Quote(cell)
			}
			cells = append(cells, fmt.Sprintf("%.24s", cell))
		}
		_, _ = fmt.Fprintln(columns, indent+strings.Join(cells, "\t")) // a Builder takes all
	}
	_ = columns.Flush()
	return text.String()
}

// A mean is of the ratios that are defined.
type mean struct{ sum, count float64 }

func (m *mean) addRatio(numerator, denominator float64) {
	if denominator > 0 {
		m.sum += numerator / denominator
		m.count++
	}
}

func (m *mean) value() *float64 {
	if m.count == 0 {
		return nil
	}
	return new(m.sum / m.count)
}
