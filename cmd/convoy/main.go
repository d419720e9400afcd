// Convoy trains multilayer perceptrons on the ranks of an MPI job. Run "convoy help" for its commands.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/convoy/convoy/mlp/train"
	"github.com/convoy/convoy/spmd"
)

// A command declares its flags, and returns what runs once they are parsed.
type command struct {
	name, arguments, purpose string
	declare                  func(f *flags) action
}

// An action runs on every rank, or else without MPI.
type action struct {
	onRanks func(world *spmd.Team) error
	alone   func() error
}

var commands = []command{
	{"train", "", "Train a model; without --data, on a built-in sine set", trainCommand},
	{"eval", "--model DIR --data PATH", "Score a model", evalCommand},
	{"predict", "--model DIR --data PATH", "Write a CSV row of predictions for each input row", predictCommand},
	{"export", "--model DIR", "Write a model in a format that other programs read", exportCommand},
	{"scale", "--np 1,2,4 -- TRAIN-FLAGS", "Launch each process count and write a timing report", scaleCommand},
	{"report", "DIR...", "Write the timing report of finished runs", reportCommand},
	{"bench", "train|collectives|kernels", "Run benchmarks", benchCommand},
	{"doctor", "", "Check MPI and the machines, and say how to fix what is wrong", doctorCommand},
}

// exitStatus is for a job that ended in good order, but did not succeed.
var exitStatus int

const statusStopped = 75

func main() {
	if len(os.Args) == 1 {
		fmt.Fprint(os.Stderr, overview())
		os.Exit(2)
	}
	f := newFlags()
	act, err := parse(f, os.Args[1:])
	switch {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Print(f.help())
	case err != nil:
		// Under a launcher every rank has the mistake, and the runtime tells it once.
		spmd.Run(func(*spmd.Team) error { return err })
	case act.onRanks != nil:
		spmd.Config{StallTimeout: f.stallTimeout}.Run(act.onRanks)
	default:
		runAlone(act.alone)
	}
	os.Exit(exitStatus)
}

func parse(f *flags, args []string) (action, error) {
	switch args[0] {
	case "help", "--help", "-h":
		if len(args) == 1 || slices.Contains([]string{"help", "--help", "-h"}, args[1]) {
			return printing(overview()), nil
		}
		return parse(f, []string{args[1], "--help"})
	case "version", "--version":
		return printing(version() + "\n"), nil
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == args[0] })
	if i < 0 {
		return action{}, usagef("there is no command %q; see convoy help", args[0])
	}
	f.command = commands[i]
	act := f.command.declare(f)
	return act, f.parse(args[1:])
}

func printing(text string) action {
	return action{alone: func() error { _, err := os.Stdout.WriteString(text); return err }}
}

func runAlone(run func() error) {
	err := run()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "convoy:", err)
	exitStatus = 1
	if errors.As(err, new(train.UsageError)) {
		exitStatus = 2
	}
}

func usagef(format string, args ...any) error {
	return train.UsageError{Err: fmt.Errorf(format, args...)}
}

func overview() string {
	var b strings.Builder
	b.WriteString("Usage: [mpirun -np N] convoy COMMAND [FLAGS]\n\n")
	for _, c := range commands {
		fmt.Fprintf(&b, "  %-8s %s\n", c.name, c.purpose)
	}
	return b.String() + "\nconvoy COMMAND --help lists a command's flags, and convoy --version names this build.\n"
}

// commit is set by make, for where Go does not record one.
var commit string

func version() string {
	build := cmp.Or(commit, "(unknown)")
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		build = info.Main.Version
	}
	return fmt.Sprintf("convoy %s with %s", build, spmd.MPIVersion())
}
