package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/convoy/convoy/internal/durable"
	"github.com/convoy/convoy/internal/report"
)

func reportCommand(f *flags) action {
	g := f.group("Flags")
	out := g.String("out", "", "`DIR` for report.html, .csv and .json (default: the one DIR, or else a new one under runs/)")
	f.declareJSON(g)
	f.takesArguments = true
	return action{alone: func() error {
		if f.NArg() == 0 {
			return usagef("convoy report needs the folders of finished runs")
		}
		if info, err := os.Stat(f.Arg(0)); *out == "" && f.NArg() == 1 && err == nil && info.IsDir() {
			*out = f.Arg(0)
		}
		return writeReport(f.Args(), *out, f.json)
	}}
}

func writeReport(folders []string, out string, asJSON bool) error {
	r, err := report.Read(folders...)
	if err == nil && out == "" {
		out, err = durable.NewFolder("report-")
	}
	if err == nil {
		err = r.Save(out)
	}
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(r)
	}
	_, err = fmt.Printf("%v\nWith charts: %s (also .csv and .json)\n", r, filepath.Join(out, "report.html"))
	return err
}
