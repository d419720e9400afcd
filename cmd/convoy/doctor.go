package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/convoy/convoy/cmd/convoy/internal/doctor"
	"github.com/convoy/convoy/internal/launch"
	"github.com/convoy/convoy/spmd"
)

func doctorCommand(f *flags) action {
	g := f.group("Flags")
	f.declareTimeout(g)
	f.declareJSON(g)
	var findings []doctor.Finding
	show := func() error {
		for _, finding := range findings {
			if finding.Level == doctor.Problem {
				exitStatus = 1
			}
			if !f.json {
				fmt.Println(finding)
			}
		}
		if f.json {
			return printJSON(findings)
		}
		return nil
	}
	f.settle = func() error {
		if launch.Find().Name == "" { // before MPI starts here, which would confuse a launcher
			findings = append(findings, tryLauncher())
		}
		return nil
	}
	return action{onRanks: func(world *spmd.Team) error {
		findings = append(doctor.Examine(world, version()), findings...)
		if world.Rank() > 0 {
			return nil
		}
		return show()
	}}
}

// tryLauncher has mpirun start this command on two ranks.
func tryLauncher() doctor.Finding {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	self, err := os.Executable()
	if err == nil {
		var output []byte
		trial := launch.Command(ctx, 2, self,
			"bench", "collectives", "--only=allreduce_window", "--bytes=65536", "--time=1ms")
		if output, err = trial.CombinedOutput(); err != nil {
			err = failureIn(output, 2, err)
		}
	}
	return doctor.OfLauncher(err)
}
