package train

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/loading"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/mlp/internal/schema"
	"github.com/convoy/convoy/spmd"
)

// load reads the data, and the model of --init.
func (j *job) load() (err error) {
	j.stored, err = ranks.ValueFromRoot(j.team, func() []checkpoint.Setting {
		if j.Out == "" {
			return nil
		}
		return checkpoint.SettingsIn(j.Out)
	})
	if err != nil {
		return err
	}
	start := time.Now()
	options := &dataset.Options{
		Source:      j.source(j.Precision == "f64"),
		Test:        j.Test,
		Targets:     j.Targets,
		Ignore:      j.Ignore,
		Categorical: j.Categorical,
		Loss:        kernels.Loss(j.Loss),
		Normalize:   j.Normalize,
		Sparse:      j.Sparse,
		Pool:        j.Pool,
		VariantBy:   j.VariantBy,
		Validation:  dataset.Validation{Share: j.validationShare, Path: j.Val, Group: j.ValGroup, Last: j.ValLast > 0},
		Weights:     j.weights(),
		Seed:        j.Seed,
	}
	if err := j.adoptDefaults(options); err != nil {
		return err
	}
	options.Filter = j.filter(j.Seed)
	options.LegacyRules = j.legacyRules()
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
	if err := j.loadData(options); err != nil {
		return err
	}
	if j.data.Revived != nil {
		j.init.ClearInputs(j.data.Revived)
	}
	j.loadSeconds = time.Since(start).Seconds()
	loading.Log(j.log, j.data)
	return nil
}

// legacyRules reports whether the output folder holds a run of the first two releases, which keeps their defaults.
func (j *job) legacyRules() bool {
	_, found := checkpoint.Lookup(j.stored, holdOutSetting)
	return j.stored != nil && !found
}

func (c *Config) validationShare(hasTest bool) float64 {
	switch {
	case c.ValLast > 0:
		return c.ValLast
	case c.ValSplit >= 0:
		return c.ValSplit
	case hasTest && c.Patience == 0 && c.ValGroup == "": // stopping early by the test set would flatter the model
		return 0
	}
	return 0.1
}

// source is the data's source, with how the user says that its values are written.
func (c *Common) source(float64s bool) dataset.Source {
	return dataset.Source{
		Path:      c.Data,
		Header:    c.Header,
		Float64:   float64s,
		Memory:    c.memory() / 2, // the rest is for the model and for other programs
		Decimal:   c.Decimal,
		DateOrder: c.Dates,
		Missing:   c.Missing,
	}
}

func (c *Common) group(team *spmd.Team) dataset.Group { return loading.Group(team, c.threads(team)) }

func (j *job) initIsChess() bool {
	return j.init != nil && j.init.Schema != nil && j.init.Schema.IsChess()
}

// loadInit reads the model of --init, and has the data read for the layers that are kept of it.
func (j *job) loadInit(options *dataset.Options) error {
	path := j.Init
	if j.legacyRules() {
		path = model.File(path) // even if the folder has a newer checkpoint
	}
	content, err := loading.ReadModel(j.team, j.log, path)
	if err == nil {
		j.init, err = model.ParseTrainable(j.Init, content)
	}
	if err != nil {
		return fmt.Errorf("--init: %w", err)
	}
	j.initChecksum = checksum(content)
	if members := j.init.Members(); len(members) > 1 && j.Folds <= 1 {
		j.log.Infof("%s has %d members, and this run starts from the first; --folds %[2]d would go on with all",
			j.Init, len(members))
	}
	if j.Folds <= 1 {
		j.init = j.init.Members()[0]
	}
	net, columns := j.init.Net, j.init.Schema
	options.Outputs = net.Widths[net.Layers()]
	if columns == nil {
		return nil
	}
	lastLayer := net.Layers() - 1
	if j.Hidden != nil {
		lastLayer = len(j.Hidden)
	}
	newHead := slices.Contains(j.Reinit, lastLayer) && !j.legacyRules()
	newTargets := (j.Loss != "" && options.Loss != net.Loss) || (newHead && j.Targets != nil)
	if newHead {
		options.Outputs = 0
	}
	if newTargets && !columns.IsChess() && (slices.Contains(j.Reinit, 0) || j.legacyRules()) {
		return nil // the columns are fitted afresh
	}
	if err := j.checkInitFlags(columns); err != nil {
		return UsageError{err}
	}
	options.Schema = columns
	options.NewTargets = newTargets
	options.FixedInputs = slices.Contains(j.firstFrozen(), 0)
	if newTargets {
		j.log.Infof("the inputs and their preprocessing are those of %s", j.Init)
	} else {
		j.log.Infof("the columns and their preprocessing are those of %s", j.Init)
	}
	return nil
}

// checkInitFlags refuses the flags that a model's preprocessing rules out, whatever the data.
func (j *job) checkInitFlags(columns *schema.Schema) error {
	isUnscaled := func(c schema.Column) bool { return c.Centre == 0 && c.Scale == 1 && c.Mean != 0 }
	switch {
	case j.Sparse != nil || j.Pool != "" || j.VariantBy != "":
		return errors.New("--init keeps its own preprocessing, so --sparse, --pool and --variant-by are not for it")
	case j.Bins != nil:
		return errors.New("--init keeps its own preprocessing, so --bins is not for it")
	case j.Arch == "mlp" && columns.IsChess():
		return errors.New("--arch is mlp, but the model of --init is a chess network")
	case j.MustNormalize && slices.ContainsFunc(columns.Inputs, isUnscaled):
		return errors.New("--normalize is true, but the model of --init takes unscaled inputs")
	}
	return nil
}
