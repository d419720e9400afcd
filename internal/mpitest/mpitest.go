// Package mpitest runs programs under real launchers, for tests.
package mpitest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/convoy/convoy/internal/launch"
)

// A Job says how to launch a program.
type Job struct {
	Ranks    int      // 0 runs it without a launcher
	TwoHosts bool     // puts half of the ranks on each of two network hosts
	Hosts    int      // spreads them over so many instead
	Env      []string // added to the environment
	Wrapper  []string // a command that runs the launcher
	Dir      string
}

// An Outcome is how a job ended.
type Outcome struct {
	Stdout, Stderr string
	Status         int
}

// Root returns the path of a file in the repository.
func Root(path string) string {
	_, self, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(self), "../..", path)
}

// Need skips a test when a part is missing, except in CI, where it fails.
func Need(t testing.TB, part string, present bool) {
	t.Helper()
	switch {
	case present:
	case os.Getenv("CI") != "":
		t.Fatalf("CI lacks %s", part)
	default:
		t.Skipf("this test needs %s", part)
	}
}

// NeedRoot is [Need] for tests that make namespaces, and for the programs they run.
func NeedRoot(t testing.TB, programs ...string) {
	t.Helper()
	Need(t, "root", os.Geteuid() == 0)
	for _, program := range programs {
		_, err := exec.LookPath(program)
		Need(t, program, err == nil)
	}
}

// BytesSent returns how much a host has sent over the network, given its /proc/net/dev.
func BytesSent(devices string) (int, error) {
	_, counters, _ := strings.Cut(devices, "eth0:")
	const receivingCounters = 8
	fields := strings.Fields(counters)
	if len(fields) <= receivingCounters {
		return 0, fmt.Errorf("there is no eth0 in %q", devices)
	}
	return strconv.Atoi(fields[receivingCounters])
}

// Command returns the job's command, which is stopped if it hangs.
func (j Job) Command(t testing.TB, program ...string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	t.Cleanup(cancel)
	switch {
	case j.TwoHosts || j.Hosts > 0:
		NeedRoot(t, "ip")
		testbed := []string{Root("scripts/testbed/hosts"), strconv.Itoa(cmp.Or(j.Hosts, 2)), strconv.Itoa(j.Ranks)}
		program = append(testbed, program...)
	case j.Ranks > 0:
		program = launch.Command(ctx, j.Ranks, program...).Args
	}
	program = append(j.Wrapper[:len(j.Wrapper):len(j.Wrapper)], program...)
	cmd := launch.Through(ctx, program[0], program[1:]...)
	cmd.Env, cmd.Dir = append(cmd.Env, j.Env...), j.Dir
	return cmd
}

// Run runs the job to its end.
func (j Job) Run(t testing.TB, program ...string) Outcome {
	t.Helper()
	cmd := j.Command(t, program...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	var exit *exec.ExitError
	if err := cmd.Run(); err != nil && !errors.As(err, &exit) {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, &stderr)
	}
	return Outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Succeed runs the job, and fails the test unless its status is 0.
func (j Job) Succeed(t testing.TB, program ...string) Outcome {
	t.Helper()
	o := j.Run(t, program...)
	if o.Status != 0 {
		t.Fatalf("%v on %+v: %v", program, j, o)
	}
	return o
}

func (o Outcome) String() string { return fmt.Sprintf("status %d\n%s%s", o.Status, o.Stdout, o.Stderr) }

// FailedOnce checks that the job failed with exactly one message from the named program,
// and that the message has all the phrases.
func (o Outcome) FailedOnce(t testing.TB, program string, phrases ...string) {
	t.Helper()
	var messages []string
	for line := range strings.Lines(o.Stderr) {
		if strings.HasPrefix(line, filepath.Base(program)+": ") {
			messages = append(messages, line)
		}
	}
	if o.Status == 0 || len(messages) != 1 {
		t.Fatalf("want a failure with one message, got %v", o)
	}
	for _, phrase := range phrases {
		if !strings.Contains(messages[0], phrase) {
			t.Errorf("the message lacks %q: %v", phrase, o)
		}
	}
}
