package train

import (
	"reflect"
	"slices"
	"testing"

	"github.com/convoy/convoy/mlp/internal/checkpoint"
)

// notInRecipe says why a field of Config, or each field of a struct in it, need not be in the recipe.
// A new field belongs in the recipe unless one of these reasons holds for it.
var notInRecipe = map[string][]string{
	"the data's or the preprocessing's checksum covers it": {
		"Data", "Header", "Decimal", "Dates", "Missing", "Test", "Targets", "Ignore", "Categorical",
		"ValSplit", "Val", "ValGroup", "ValLast", "Normalize", "Sparse", "Pool", "VariantBy", "ResultWeight",
		"Bins",
	},
	"the stored network, or the checksum of --init, covers it": {
		"Hidden", "Activation", "Loss", "Init", "Arch", "Quantise", "WeightScales", "BiasScales",
		"Features", "Accumulator", "Variants", "Factorizer", "KingBuckets",
	},
	"the identity has its effect": {"ScaleRate", "Stream", "StreamWindow"},
	"a resumed run may change it": {
		"Epochs", "Steps", "Aggregate", "DedicatedRoot", "Wire", "Device", "MemoryLimit", "Trace", "Change",
		"MemoryShare", "MinBatch", "MaxBatch", "Balance",
		"LookAhead", "MaxStaleness", "StaleScaling", "StaleFactor", "PushEvery",
		"Servers", "SparseRatio", "MaxWriters", "MaxDelay", "DelayScaling", "DelayFactor", "Alpha", "Beta", "Tau",
	},
	ownToARank: {"Threads", "Log", "OnProgress", "Out", "CheckpointEvery", "MustNormalize"},
}

const ownToARank = "it changes no weight, and ranks may differ in it"

func TestEveryFieldOfConfigIsClassified(t *testing.T) {
	reasons := map[string]string{}
	for reason, names := range notInRecipe {
		for _, name := range names {
			reasons[name] = reason
		}
	}
	usual := Defaults()
	eachField(reflect.TypeFor[Config](), nil, func(name string, index []int) {
		changed := Defaults()
		alter(reflect.ValueOf(&changed).Elem().FieldByIndex(index))
		reason, excused := reasons[name]
		delete(reasons, name)
		if inRecipe := !slices.Equal(changed.recipe(), usual.recipe()); inRecipe == excused {
			t.Errorf("%s must be either in Config.recipe or in notInRecipe", name)
		}
		if reason != ownToARank && slices.Equal(changed.shared(), usual.shared()) {
			t.Errorf("ranks could differ in %s; add it to Config.shared", name)
		}
	})
	for name := range reasons {
		t.Errorf("Config has no field %s", name)
	}
}

// eachField visits the fields of a struct, and in place of any that is a struct, its own.
func eachField(of reflect.Type, path []int, visit func(name string, index []int)) {
	for field := range of.Fields() {
		index := slices.Concat(path, field.Index)
		if field.Type.Kind() == reflect.Struct {
			eachField(field.Type, index, visit)
		} else {
			visit(field.Name, index)
		}
	}
}

// alter gives a field another value, unless it is a function.
func alter(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(!v.Bool())
	case reflect.Int, reflect.Int64:
		v.SetInt(v.Int() + 1)
	case reflect.Uint64:
		v.SetUint(v.Uint() + 1)
	case reflect.Float64:
		v.SetFloat(v.Float() + 1)
	case reflect.String:
		v.SetString(v.String() + "x")
	case reflect.Array:
		alter(v.Index(0))
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		alter(v.Index(0))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	}
}

func TestWhatMayChangeIsStored(t *testing.T) {
	c := Defaults()
	for _, flag := range Changes {
		if _, found := checkpoint.Lookup(c.recipe(), "--"+flag); !found || changeableFlag("--"+flag) != flag {
			t.Errorf("--change %s does not name a stored flag", flag)
		}
	}
}
