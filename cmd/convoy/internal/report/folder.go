package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// The files of a report.
const (
	csvName  = "report.csv"
	jsonName = "report.json"
	PageName = "report.html"
)

// signatures tell each file of a report from another program's file of that name.
var signatures = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{csvName, regexp.MustCompile(`^ranks,mode,nodes,threads,batch,oversubscribed,`)},
	{jsonName, regexp.MustCompile(`^\{"workload":".*","scaling":"\w+","rows":\[`)},
	{PageName, regexp.MustCompile(`<title>\w+ scaling of a [\d-]+ network `)},
}

// CheckFolder returns an error if a report in the folder would replace a file that is not an earlier report's.
func CheckFolder(folder string) error {
	for _, signature := range signatures {
		path := filepath.Join(folder, signature.name)
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var content []byte
		if err == nil && info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		if err != nil {
			return err
		}
		if !signature.pattern.Match(content) {
			return fmt.Errorf("%s exists, and is not a report of convoy's; remove it, or choose another --out", path)
		}
	}
	return nil
}

// CheckSupersedes returns an error if the folder has a report of another workload, or one with a row that r lacks.
func (r *Report) CheckSupersedes(folder string) error {
	if err := CheckFolder(folder); err != nil {
		return err
	}
	path := filepath.Join(folder, jsonName)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var earlier Report
	if err := json.Unmarshal(content, &earlier); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	lacks := func(old Row) bool {
		return !slices.ContainsFunc(r.Rows, func(row Row) bool { return row.launch == old.launch })
	}
	if earlier.Workload != r.Workload || slices.ContainsFunc(earlier.Rows, lacks) {
		return fmt.Errorf("%s is a report of other runs; remove it, or choose another --out", path)
	}
	return nil
}
