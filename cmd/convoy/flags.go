package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
	"go.uber.org/zap/zapcore"

	"github.com/convoy/convoy/mlp/train"
	"github.com/convoy/convoy/spmd"
)

// flags are a command's flags, in the groups that its help shows.
type flags struct {
	*pflag.FlagSet
	command command
	groups  []*pflag.FlagSet
	// settle runs after parsing. Without takesArguments, any argument is a mistake.
	settle         func() error
	takesArguments bool

	stallTimeout time.Duration
	logLevel     zapcore.Level
	json         bool
}

func newFlags() *flags {
	f := &flags{FlagSet: pflag.NewFlagSet("convoy", pflag.ContinueOnError), settle: func() error { return nil }}
	f.SetOutput(io.Discard)
	return f
}

func (f *flags) group(title string) *pflag.FlagSet {
	g := pflag.NewFlagSet(title, pflag.ContinueOnError)
	g.SortFlags, f.groups = false, append(f.groups, g)
	return g
}

func (f *flags) parse(args []string) error {
	for _, g := range f.groups {
		f.AddFlagSet(g)
	}
	switch err := f.Parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		return err
	case err != nil:
		return usagef("%v; see convoy %s --help", err, f.command.name)
	case f.NArg() > 0 && !f.takesArguments:
		return usagef("%q is not a flag; see convoy %s --help", f.Arg(0), f.command.name)
	case f.Changed("stall-timeout") && f.stallTimeout <= 0:
		return usagef("--stall-timeout is %v, not a time to wait", f.stallTimeout)
	}
	// An unset shell variable must not quietly turn into the default.
	for _, name := range []string{
		"data", "test", "init", "model", "out", "target", "variant-by", "precision",
		"activation", "loss", "arch", "pool", "features",
		"val", "val-group", "keep", "decimal", "dates", "accumulator", "optimizer", "schedule", "device",
		"aggregate", "wire", "mode", "stale-scaling", "delay-scaling", "weight", "class-weight",
	} {
		if f.Changed(name) && strings.Trim(f.Lookup(name).Value.String(), "[]") == "" {
			return usagef("--%s is empty", name)
		}
	}
	return f.settle()
}

func (f *flags) help() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Usage: convoy %s [FLAGS] %s\n%s.\n", f.command.name, f.command.arguments, f.command.purpose)
	for _, g := range f.groups {
		fmt.Fprintf(&text, "\n%s:\n%s", g.Name(), g.FlagUsages())
	}
	return strings.ReplaceAll(text.String(), "[=true|false]", "             ")
}

func (f *flags) require(names ...string) error {
	for _, name := range names {
		if !f.Changed(name) {
			return usagef("convoy %s needs --%s", f.command.name, name)
		}
	}
	return nil
}

func (f *flags) declareSource(g *pflag.FlagSet, c *train.Common) {
	g.StringVar(&c.Data, "data", "",
		"`PATH` of a file, folder or quoted pattern: CSV, TSV, Parquet, LIBSVM, tokens, npy, npz or IDX")
	g.BoolFunc("header", "whether a CSV file has a header; --header=false if not (default: worked out)",
		optional(&c.Header))
	g.StringVar(&c.Decimal, "decimal", "", "`MARK` of decimals: "+choices(train.Decimals)+" (default: worked out)")
	g.StringVar(&c.Dates, "dates", "", "`ORDER` in 01/02/2024: "+choices(train.DateOrders)+" (default: worked out)")
	g.StringSliceVar(&c.Missing, "missing", nil,
		"`WORDS` for a missing value, or '' for none (default NA, null, ? and the like)")
}

func (f *flags) declareMachine(g *pflag.FlagSet, c *train.Common) {
	g.IntVar(&c.Threads, "threads", 0, "threads of each rank (default: its share of the cores)")
	usage := "memory to use on a node, a `SIZE` such as 512MiB (default: the machine's or job's)"
	g.Func("memory-limit", usage, size(&c.MemoryLimit))
	g.BoolFunc("stream", "read the data a window at a time; --stream=false not to (default: if it does not fit)",
		optional(&c.Stream))
	g.Func("stream-window", "`SIZE` of the rows that a stream holds (default: a tenth of the memory, up to 256MiB)",
		size(&c.StreamWindow))
	f.declareTimeout(g)
}

// size parses a number of bytes.
func size(dst *int) func(string) error {
	return func(text string) error {
		bytes, err := humanize.ParseBytes(text)
		*dst = int(min(bytes, math.MaxInt))
		if err != nil || bytes == 0 {
			return errors.New("not a size such as 512MiB")
		}
		return nil
	}
}

func (f *flags) declareTimeout(g *pflag.FlagSet) {
	g.DurationVar(&f.stallTimeout, "stall-timeout", spmd.DefaultStallTimeout,
		"end the job when a rank is missing for this long")
}

func (f *flags) declareJSON(g *pflag.FlagSet) {
	g.BoolVar(&f.json, "json", false, "print the result as JSON")
}

func (f *flags) declareLogLevel(g *pflag.FlagSet) {
	g.Func("log-level", "`LEVEL`: debug, info, warn or error (default info)", f.logLevel.Set)
}

// optional parses a switch that has no default.
func optional(dst **bool) func(string) error {
	return func(text string) error {
		on, err := strconv.ParseBool(text)
		*dst = &on
		return err
	}
}

func choices[S ~string](all []S) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(all), "[]"), " ", ", ")
}

// numbers parses a list such as 256,128 into dst. "none" is an empty list.
func numbers(dst *[]int) func(string) error {
	return func(text string) error {
		if text == "" {
			return errors.New("it is empty; give numbers, or none")
		}
		*dst = []int{}
		if text == "none" {
			return nil
		}
		for field := range strings.SplitSeq(text, ",") {
			n, err := strconv.Atoi(strings.TrimSpace(field))
			if err != nil {
				return fmt.Errorf("%q is not a whole number", field)
			}
			*dst = append(*dst, n)
		}
		return nil
	}
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
