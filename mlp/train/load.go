package train

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/data"
	"github.com/convoy/convoy/mlp/internal/model"
)

// load reads the data, and the model of --init.
func (j *job) load() (err error) {
	j.legacyRules, err = j.startedByLegacyRules()
	if err != nil {
		return err
	}
	start := time.Now()
	options := &data.Options{
		Source:      j.spelledSource(j.Precision == "f64"),
		Test:        j.Test,
		Targets:     j.Targets,
		Ignore:      j.Ignore,
		Categorical: j.Categorical,
		Loss:        kernels.Loss(j.Loss),
		Normalize:   j.Normalize,
		Sparse:      j.Sparse,
		Pool:        j.Pool,
		VariantBy:   j.VariantBy,
		Validation:  j.validation(),
		Seed:        j.Seed,
	}
	options.LegacyRules = j.legacyRules
	if j.Init != "" {
		if err := j.loadInit(options); err != nil {
			return err
		}
	}
	if j.Arch == "nnue" || j.initIsChess() {
		options.Schema, err = j.chessSchema()
		if err != nil {
			return err
		}
	}
	j.data, err = data.Load(j.group(j.team), options)
	if err != nil {
		return err
	}
	if j.data.Revived != nil {
		j.init.ClearInputs(j.data.Revived)
	}
	j.loadSeconds = time.Since(start).Seconds()
	logReading(j.log, j.data)
	return nil
}

func logReading(log *zap.SugaredLogger, d *data.Dataset) {
	for _, note := range d.Notes {
		log.Info(note)
	}
	for _, warning := range d.Warnings {
		log.Warn(warning)
	}
}

func (j *job) initIsChess() bool {
	return j.init != nil && j.init.Schema != nil && j.init.Schema.IsChess()
}

// loadInit reads the model of --init, and has the data read for the layers that are kept of it.
func (j *job) loadInit(options *data.Options) error {
	path := j.Init
	if j.legacyRules {
		path = model.File(path) // even if the folder has a newer checkpoint
	}
	content, err := j.readModel(j.team, path)
	if err == nil {
		j.init, err = model.ParseTrainable(j.Init, content)
	}
	if err != nil {
		return fmt.Errorf("--init: %w", err)
	}
	j.initChecksum = checksum(content)
	net, schema := j.init.Net, j.init.Schema
	options.Outputs = net.Widths[net.Layers()]
	if schema == nil {
		return nil
	}
	lastLayer := net.Layers() - 1
	if j.Hidden != nil {
		lastLayer = len(j.Hidden)
	}
	newHead := slices.Contains(j.Reinit, lastLayer) && !j.legacyRules
	newTargets := (j.Loss != "" && options.Loss != net.Loss) || (newHead && j.Targets != nil)
	if newHead {
		options.Outputs = 0
	}
	if newTargets && !schema.IsChess() && (slices.Contains(j.Reinit, 0) || j.legacyRules) {
		return nil // the columns are fitted afresh
	}
	if err := j.checkInitFlags(schema); err != nil {
		return UsageError{err}
	}
	options.Schema = schema
	options.NewTargets = newTargets
	options.FixedInputs = slices.Contains(j.Freeze, 0)
	if newTargets {
		j.log.Infof("the inputs and their preprocessing are those of %s", j.Init)
	} else {
		j.log.Infof("the columns and their preprocessing are those of %s", j.Init)
	}
	return nil
}

// checkInitFlags refuses the flags that a model's preprocessing rules out, whatever the data.
func (j *job) checkInitFlags(schema *data.Schema) error {
	isUnscaled := func(c data.Column) bool { return c.Centre == 0 && c.Scale == 1 && c.Mean != 0 }
	switch {
	case j.Sparse != nil || j.Pool != "" || j.VariantBy != "":
		return errors.New("--init keeps its own preprocessing, so --sparse, --pool and --variant-by are not for it")
	case j.Arch == "mlp" && schema.IsChess():
		return errors.New("--arch is mlp, but the model of --init is a chess network")
	case j.MustNormalize && slices.ContainsFunc(schema.Inputs, isUnscaled):
		return errors.New("--normalize is true, but the model of --init takes unscaled inputs")
	}
	return nil
}
