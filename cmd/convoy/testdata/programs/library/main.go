// Library uses the names of packages mlp, train and optim that the manual shows.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/convoy/convoy/mlp"
	"github.com/convoy/convoy/mlp/optim"
	"github.com/convoy/convoy/mlp/train"
	"github.com/convoy/convoy/spmd"
)

func main() {
	spmd.Run(func(world *spmd.Team) error {
		config := train.Defaults()
		config.Data, config.Hidden, config.Optimizer = "parcels.csv", []int{256, 128}, optim.Defaults("adamw")
		config.Asynchrony.Mode, config.Batching = "sync", train.Batching{Balance: train.NNUEDefaults().Balance}
		summary, err := train.Run(context.Background(), world, config)
		if err != nil {
			return err
		}
		fmt.Println(summary, summary.Phases.Compute, summary.Memory.Measured, summary.Pushes)
		if _, err := train.Evaluate(world, summary.Out, config.Common); err != nil {
			return err
		}
		if err := train.Predict(world, summary.Out, config.Common, false, os.Stdout); err != nil {
			return err
		}
		return predict(summary.Out)
	})
}

func predict(path string) error {
	var model *mlp.Model
	model, err := mlp.Load(path)
	if err != nil {
		return err
	}
	p, err := model.Predict(mlp.Row{"weight": 5, "distance": 500, "carrier": "rail"})
	fmt.Println(p.Label, p.Values, err)
	fmt.Println(model.PredictMatrix(nil))
	fmt.Println(model.ClassifyMatrix(nil))
	_, err = mlp.Export(path, "")
	return err
}
