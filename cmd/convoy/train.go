package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/convoy/convoy/mlp/train"
	"github.com/convoy/convoy/spmd"
)

func trainCommand(f *flags) action {
	c := declareTraining(f)
	return action{onRanks: func(world *spmd.Team) error {
		screen := newConsole(world, f.logLevel)
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		// Until training starts there is nothing to save, so SIGINT and SIGTERM keep ending the job at once.
		onSignal(stop, syscall.SIGUSR1)
		started := sync.OnceFunc(func() { onSignal(stop, syscall.SIGINT, syscall.SIGTERM) })
		c.Log, c.OnProgress = screen.logger, func(p train.Progress) {
			started()
			screen.progress(p)
		}
		summary, err := train.Run(ctx, world, *c)
		screen.removeBar()
		if err != nil || world.Rank() > 0 {
			return err
		}
		fmt.Fprint(os.Stderr, summary)
		if summary.Stopped {
			exitStatus = statusStopped
		}
		if f.json {
			return printJSON(summary)
		}
		return nil
	}}
}

// onSignal goes on catching the signals, since Slurm and mpirun may each deliver one.
func onSignal(handle func(), signals ...os.Signal) {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, signals...)
	go func() {
		<-caught
		handle()
	}()
}
