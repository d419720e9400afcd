package train

import "github.com/convoy/convoy/mlp/internal/dataset"

// encoding returns what a table's columns get beyond plain inputs, or nil.
func (j *job) encoding() *dataset.Encoding {
	if pick(j.Bins, 0) == 0 {
		return nil
	}
	return &dataset.Encoding{Bins: *j.Bins, Forecast: j.ValLast > 0}
}
