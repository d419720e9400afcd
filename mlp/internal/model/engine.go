package model

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/chess"
)

// Engine is a chess network as arrays of little-endian integers, in the order that an engine reads them.
// docs/nnue.md has the layout, and examples/evaluate reads it.
var Engine = &Format{
	Name:     "engine",
	FileName: "model.nnue",
	Encode:   encodeEngine,
	Wrote:    func(content []byte) bool { return bytes.HasPrefix(content, []byte(engineMagic)) },
}

const (
	engineMagic     = "CVNN"
	engineVersion   = 1
	engineAlignment = 64 // bytes
)

func encodeEngine(m *Model) ([]byte, error) {
	switch {
	case !m.Schema.IsChess():
		return nil, errors.New("it is not a chess network, and --format engine is for those")
	case len(m.Members()) > 1:
		return nil, fmt.Errorf("it is an average of %d networks, and an engine takes one; train without --folds",
			len(m.Members()))
	}
	m, err := m.Members()[0].asIntegers()
	if err != nil {
		return nil, err
	}
	weights, err := WeightsOf[float64](m)
	if err != nil {
		return nil, err
	}
	first := m.Net.Quantisers[0]
	if err := checkAccumulators(m.Net, weights, 1, first.Weight/first.Bias); err != nil {
		return nil, err
	}
	f := &engineFile{net: m.Net, layout: kernels.NewLayout[float64](m.Net), weights: weights}
	f.addHeader(m.Schema.Lists.Kings)
	f.addTable()
	for layer := 1; layer < m.Net.Layers(); layer++ {
		if err := f.addDense(layer); err != nil {
			return nil, err
		}
	}
	return f.content, nil
}

// asIntegers returns the model as it is read from the file of [Integers].
func (m *Model) asIntegers() (*Model, error) {
	if m.IsInteger() {
		return m, m.checkExported()
	}
	content, err := Integers.Encode(m)
	if err != nil {
		return nil, err
	}
	return ParseWhole("", content)
}

// An engineFile is one that is being written.
type engineFile struct {
	net     kernels.Net
	layout  *kernels.Layout
	weights []float64 // whole numbers
	content []byte
}

// add appends an array, and zeros up to where the next one starts.
func (f *engineFile) add[I int8 | int16 | int32](array []I) {
	f.content = append(f.content, simd.As[byte](array)...)
	f.content = append(f.content, make([]byte, -len(f.content)&(engineAlignment-1))...)
}

func (f *engineFile) addHeader(kings chess.KingMap) {
	net := f.net
	buckets := net.Widths[0] / chess.Features
	if kings == nil && buckets > 1 {
		kings = chess.UsualKingMap()
	}
	mirrored, ceiling := 0, math.MaxInt32
	if kings.Mirrored() {
		mirrored = 1
	}
	if net.ActivationOf(0) == kernels.ClippedReLU {
		ceiling = int(net.Quantisers[0].Weight)
	}
	join := slices.Index(kernels.Joins, net.EmbeddingBag.Join)
	header := []int{engineVersion, buckets, mirrored, join, ceiling, max(net.Variants, 1), chess.Scale, net.Layers()}
	for layer, q := range net.Quantisers {
		header = append(header, net.Widths[layer+1], int(q.Weight))
	}
	var words []int32
	for _, number := range header {
		words = append(words, int32(number))
	}
	f.content = []byte(engineMagic)
	f.add(words)
	bySquare := make([]int8, 64)
	for square := 0; square < 64 && kings != nil; square++ {
		bucket, _ := kings.Bucket(square)
		bySquare[square] = int8(bucket)
	}
	f.add(bySquare)
}

// inSums returns a layer's bias in the units of its sums of products, as the integer network rounds it.
func (f *engineFile) inSums(layer int, bias float64) float64 {
	q := f.net.Quantisers
	return math.Floor(bias*q[0].Weight*q[layer].Weight/q[layer].Bias + 0.5)
}

func (f *engineFile) addTable() {
	p := f.layout.Table()
	rows := make([]int16, (p.Rows-1)*p.Used)
	for input := range p.Rows - 1 {
		simd.Convert(rows[input*p.Used:], f.weights[(1+input)*p.Stride:][:p.Used])
	}
	var biases []int16
	for _, bias := range f.weights[:p.Used] {
		biases = append(biases, int16(math.Floor(f.inSums(0, bias)/f.net.Quantisers[0].Weight+0.5)))
	}
	f.add(rows)
	f.add(biases)
}

func (f *engineFile) addDense(layer int) error {
	var weights []int8
	var biases []int32
	for _, p := range f.layout.Layers[layer] { // by head, and then by output
		for output := p.Offset; output < p.Offset+p.Used; output++ {
			bias := f.inSums(layer, f.weights[output])
			if math.Abs(bias) > math.MaxInt32 {
				return fmt.Errorf("a bias of layer %d does not fit 32 bits at the scale of its sums", layer)
			}
			biases = append(biases, int32(bias))
			for row := 1; row < p.Rows; row++ {
				weights = append(weights, int8(f.weights[output+row*p.Stride]))
			}
		}
	}
	f.add(weights)
	f.add(biases)
	return nil
}
