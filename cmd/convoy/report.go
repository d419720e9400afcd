package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/convoy/convoy/cmd/convoy/internal/report"
	"github.com/convoy/convoy/internal/durable"
)

func reportCommand(f *flags) action {
	g := f.group("Flags")
	out := g.String("out", "",
		"`DIR` for report.html, .csv and .json (default: the one DIR, or else a new one under runs/)")
	outlook := declareOutlook(g)
	f.declareJSON(g)
	f.takesArguments = true
	return action{alone: func() error {
		if f.NArg() == 0 {
			return usagef("convoy report needs the folders of finished runs")
		}
		if err := checkOutlook(outlook); err != nil {
			return err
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
		r.Project(*outlook)
		return writeReport(r, *out, f.json)
	}}
}

func declareOutlook(g *pflag.FlagSet) *report.Outlook {
	o := &report.Outlook{}
	g.Func("project", "process `COUNTS` to project to, or none (default: 2, 4 and 8 times the most that ran)",
		numbers(&o.Counts))
	g.IntVar(&o.NodeRanks, "project-per-node", 0,
		"processes on a projected node (default: as in runs on several nodes, or else 128 cores' worth)")
	return o
}

func checkOutlook(o *report.Outlook) error {
	isWrong := func(n int) bool { return n < 1 || n > report.MostProjected }
	if slices.ContainsFunc(o.Counts, isWrong) || isWrong(cmp.Or(o.NodeRanks, 1)) {
		return usagef("--project and --project-per-node take numbers from 1 to %d", report.MostProjected)
	}
	return nil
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
