package summary

import (
	"encoding/json"
	"os"

	"github.com/convoy/convoy/internal/durable"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/metrics"
)

// Write writes the reports and then the summary, which so shows that the rest is there.
// It returns the summary's content.
func (s *Summary) Write(folder *checkpoint.Folder, report *metrics.Report) ([]byte, error) {
	report.Summary = s.describeRun()
	s.eachQuality(report.AddQuality)
	if err := report.Write(folder); err != nil {
		return nil, err
	}
	encoded, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return nil, err
	}
	return encoded, durable.Bytes(folder.Join(checkpoint.SummaryName), append(encoded, '\n'))
}

// Earlier returns the content of the folder's summary if the run had finished before this job, and otherwise nil.
func (s *Summary) Earlier(folder *checkpoint.Folder) []byte {
	var earlier Summary
	encoded, err := os.ReadFile(folder.Join(checkpoint.SummaryName))
	if err != nil || json.Unmarshal(encoded, &earlier) != nil {
		return nil
	}
	if s.Steps > s.ResumedAt || earlier.Steps != s.Steps || earlier.Stopped {
		return nil
	}
	return encoded
}
