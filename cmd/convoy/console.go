package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/convoy/convoy/mlp/train"
	"github.com/convoy/convoy/spmd"
)

// A console writes rank 0's logs, and its progress: as a bar on a terminal, and otherwise as a line now and then.
//
// A launcher forwards output by whole lines, so the bar has a line of its own, and is erased by moving up.
type console struct {
	logger  *zap.Logger
	columns int    // 0 without a terminal
	bar     string // that is showing
	shown   time.Time
}

const (
	barInterval  = 100 * time.Millisecond
	lineInterval = 10 * time.Second
	eraseLine    = "\r\033[A\033[J"
)

func newConsole(world *spmd.Team, level zapcore.Level) *console {
	c := &console{logger: zap.NewNop(), shown: time.Now()}
	if world.Rank() > 0 {
		return c
	}
	format := zapcore.EncoderConfig{
		MessageKey:       "message",
		LevelKey:         "level",
		ConsoleSeparator: " ",
		EncodeLevel:      nameLevel,
	}
	c.columns = terminalWidth()
	if c.columns == 0 {
		format.TimeKey, format.EncodeTime = "time", zapcore.TimeEncoderOfLayout(time.TimeOnly)
	}
	c.logger = zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.AddSync(c), level))
	return c
}

func nameLevel(level zapcore.Level, encoder zapcore.PrimitiveArrayEncoder) {
	if level != zapcore.InfoLevel {
		encoder.AppendString(level.String() + ":")
	}
}

// Write puts a log line above the bar.
func (c *console) Write(line []byte) (int, error) { return len(line), c.draw(string(line), c.bar) }

func (c *console) draw(above, bar string) error {
	if c.bar != "" {
		above = eraseLine + above
	}
	c.bar = bar
	_, err := os.Stderr.WriteString(above + bar)
	return err
}

func (c *console) removeBar() {
	if c.bar != "" {
		_ = c.draw("", "") // there is nowhere to report that standard error fails
	}
}

func (c *console) progress(p train.Progress) {
	interval := barInterval
	if c.columns == 0 {
		interval = lineInterval
	}
	if p.SamplesPerSecond == 0 || time.Since(c.shown) < interval || !c.logger.Core().Enabled(zapcore.InfoLevel) {
		return
	}
	c.shown = time.Now()
	done := float64(p.Step) / float64(p.Steps)
	text := fmt.Sprintf("%3.0f%%  epoch %d/%d  loss %#.4g  %s samples/s  %v left", 100*done, p.Epoch, p.Epochs, p.Loss,
		strings.ReplaceAll(humanize.SIWithDigits(p.SamplesPerSecond, 1, ""), " ", ""), p.Left.Round(time.Second))
	if p.Members > 0 {
		text += fmt.Sprintf("  %d/%d members done", p.MembersDone, p.Members)
	}
	if c.columns == 0 {
		c.logger.Sugar().Infof("step %d/%d %s", p.Step, p.Steps, text)
		return
	}
	textWidth := 68 // at most, usually
	if p.Members > 0 {
		textWidth += len("  0/5 members done")
	}
	if width := min(c.columns-textWidth-4, 40); width >= 5 {
		text = fmt.Sprintf("[%-*s] %s", width, strings.Repeat("=", int(done*float64(width))), text)
	}
	_ = c.draw("", text[:min(len(text), c.columns-1)]+"\n") // as in removeBar
}

var launcherName = regexp.MustCompile(`^\d+ \((mpirun|mpiexec|orterun|prte|hydra_pmi_proxy)[^)]*\) \S (\d+)`)

// terminalWidth returns the width of the terminal that shows standard error, or 0 if none does.
// A rank's own is a pipe to its launcher, so it is the launcher's that counts.
func terminalWidth() int {
	path := "/proc/self/fd/2"
	if info, err := os.Stderr.Stat(); err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 {
		for pid := fmt.Sprint(os.Getppid()); ; {
			stat, _ := os.ReadFile("/proc/" + pid + "/stat") // a process that cannot be read is no launcher
			match := launcherName.FindSubmatch(stat)
			if match == nil {
				break
			}
			path, pid = "/proc/"+pid+"/fd/2", string(match[2])
		}
	}
	if info, err := os.Stat(path); err != nil || info.Mode()&os.ModeCharDevice == 0 || os.Getenv("TERM") == "dumb" {
		return 0
	}
	file, err := os.OpenFile(path, os.O_WRONLY|unix.O_NOCTTY, 0)
	if err != nil {
		return 0
	}
	defer file.Close()
	width, _, err := term.GetSize(int(file.Fd()))
	if err == nil && width == 0 {
		return 80
	}
	return max(width, 0)
}
