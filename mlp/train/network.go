package train

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/chess"
)

// pick returns what a setting points at, or else the usual value.
func pick[V any](setting *V, usual V) V {
	if setting != nil {
		return *setting
	}
	return usual
}

// ofLayer returns a layer's value in a list whose last stands for the rest.
func ofLayer[V any](list []V, layer int) V { return list[min(layer, len(list)-1)] }

// usualNet has what the flags do not say. Its first and last widths mean nothing.
func (j *job) usualNet() kernels.Net {
	switch {
	case j.init != nil:
		return j.init.Net
	case j.data.Schema.IsChess():
		return j.sizeChess()
	case j.Data == "":
		return kernels.Net{Widths: []int{0, 8, 8, 8, 1}}
	}
	return kernels.Net{Widths: []int{0, 64, 64, 1}}
}

// chooseNet settles the network.
func (j *job) chooseNet() error {
	s, usual := j.data.Schema, j.usualNet()
	hidden := usual.Widths[1:usual.Layers()]
	if j.Hidden != nil {
		hidden = j.Hidden
	}
	j.net = kernels.Net{
		Widths:     slices.Concat([]int{s.InputWidth()}, hidden, []int{s.OutputWidth()}),
		Activation: cmp.Or(kernels.Activation(j.Activation), usual.Activation, kernels.ReLU),
		Loss:       s.Loss,
		Variants:   s.Variants(),
	}
	if s.Bags() > 0 {
		table := pick(usual.EmbeddingBag, kernels.EmbeddingBag{Join: kernels.Plain})
		join := cmp.Or(kernels.Join(j.Accumulator), table.Join)
		j.net.EmbeddingBag = &kernels.EmbeddingBag{Bags: s.Bags(), Join: join}
		factorized := pick(j.Factorizer, table.Shared > 0 || usual.SharedVariant)
		j.net.SharedVariant = factorized && j.net.Variants > 1
		if factorized && s.InputWidth() > chess.Features {
			j.net.EmbeddingBag.Shared = chess.Features
		}
	}
	if pick(j.Quantise, usual.Quantisers != nil || j.WeightScales != nil || j.BiasScales != nil) {
		j.net.Quantisers = j.chooseGrids(usual.Quantisers)
	}
	j.boundAccumulators()
	if j.init != nil && j.Reinit == nil && !slices.Equal(j.init.Net.Widths, j.net.Widths) {
		return fmt.Errorf("--init: %s is a %s network, but the data and --hidden make a %s one",
			j.Init, Shape(j.init.Net.Widths), Shape(j.net.Widths))
	}
	if j.init != nil && j.init.Net.Shapes()[0].Shared > j.net.Shapes()[0].Shared && !slices.Contains(j.Reinit, 0) {
		return fmt.Errorf("--init: %s has a factorizer, and would lose its rows without one", j.Init)
	}
	return cmp.Or(j.net.Validate(), j.checkLayers())
}

// chooseGrids gives a bias the scale of the sums that it is added to.
func (j *job) chooseGrids(stored []kernels.Quantiser) (grids []kernels.Quantiser) {
	if len(stored) == j.net.Layers() && j.WeightScales == nil && j.BiasScales == nil {
		return stored
	}
	scales := j.WeightScales
	if len(scales) == 0 {
		scales = []int{255, 64}
	}
	for l := range j.net.Layers() {
		g := kernels.Quantiser{Weight: float64(ofLayer(scales, l)), Bias: float64(scales[0]), Bits: 16}
		if l > 0 {
			g.Bias, g.Bits = g.Bias*g.Weight, 8
		}
		if len(j.BiasScales) > 0 {
			g.Bias = float64(ofLayer(j.BiasScales, l))
		}
		grids = append(grids, g)
	}
	return grids
}

// checkLayers refuses flags that do not suit the network.
func (j *job) checkLayers() error {
	layers := j.net.Layers()
	options := kernels.Options{Frozen: j.Freeze, LoRARank: j.LoRARank}
	trainsTable := j.net.EmbeddingBag != nil && j.LoRARank == 0
	errs := []error{
		unless(max(len(j.WeightScales), len(j.BiasScales)) <= layers && len(j.Optimizer.Decays) <= max(layers, 2),
			"--weight-decay, --weight-scales or --bias-scales has more values than the network's %d layers", layers),
		unless(j.LoRARank == 0 || j.net.Variants <= 1, "--lora-rank is not for a network with variants"),
		unless(j.LoRARank == 0 || options.Lowest(j.net) < layers, "--lora-rank has no dense layer to adapt"),
		unless(!j.Optimizer.Lazy || j.net.EmbeddingBag != nil, "--lazy is for sparse inputs, and these are dense"),
		unless(j.BatchTokens == 0 || j.net.EmbeddingBag != nil,
			"--batch-tokens is for sparse inputs, and these are dense"),
		unless(j.Wire != "bf16" || !trainsTable, "--wire bf16 is for dense inputs, and these are sparse"),
	}
	for _, layer := range slices.Concat(j.Freeze, j.Reinit) {
		errs = append(errs, within("a layer in --freeze or --reinit", layer, 0, layers-1))
	}
	return firstMistake(errs...)
}

func (j *job) describeNet() string {
	text, table := fmt.Sprintf("%s, %s", Shape(j.net.Widths), j.net.Activation), j.net.EmbeddingBag
	for _, part := range []struct {
		has  bool
		what string
	}{
		{table != nil, "sparse inputs"},
		{table != nil && table.Bags > 1, fmt.Sprintf("two %s accumulators", pick(table, kernels.EmbeddingBag{}).Join)},
		{(table != nil && table.Shared > 0) || j.net.SharedVariant, "a factorizer"},
		{j.net.Variants > 1, fmt.Sprint(j.net.Variants, " variants")},
		{j.net.Quantisers != nil, "quantised"},
		{j.LoRARank > 0, fmt.Sprint("adapters of rank ", j.LoRARank)},
	} {
		if part.has {
			text += ", " + part.what
		}
	}
	return text
}
