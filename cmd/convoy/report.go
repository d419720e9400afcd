package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/convoy/convoy/cmd/convoy/internal/report"
	"github.com/convoy/convoy/internal/durable"
)

func reportCommand(f *flags) action {
	g := f.group("Flags")
	out := g.String("out", "",
		"`DIR` for report.html, .csv and .json (default: the one DIR, or else a new one under runs/)")
	f.declareJSON(g)
	f.takesArguments = true
	return action{alone: func() error {
		if f.NArg() == 0 {
			return usagef("convoy report needs the folders of finished runs")
		}
		r, err := report.Read(f.Args()...)
		if err != nil {
			return err
		}
		switch {
		case f.NArg() == 1 && sameFolder(cmp.Or(*out, f.Arg(0)), f.Arg(0)):
			*out = f.Arg(0)
		case *out == "":
			*out, err = durable.NewFolder("report-")
		default:
			err = r.CheckSupersedes(*out)
		}
		if err != nil {
			return err
		}
		return writeReport(r, *out, f.json)
	}}
}

// sameFolder reports whether both paths lead to one folder.
func sameFolder(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && infoA.IsDir() && os.SameFile(infoA, infoB)
}

func writeReport(r *report.Report, out string, asJSON bool) error {
	if err := r.Save(out); err != nil {
		return err
	}
	if asJSON {
		return printJSON(r)
	}
	_, err := fmt.Printf("%v\nWith charts: %s (also .csv and .json)\n", r, filepath.Join(out, report.PageName))
	return err
}
