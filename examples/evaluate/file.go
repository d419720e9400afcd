package main

import (
	"encoding/binary"
	"fmt"
	"os"
)

type header struct {
	Magic                                                                [4]byte
	Version, Buckets, Mirrored, Join, Ceiling, Heads, Centipawns, Layers int32
}

// The values of Join.
const (
	plain = iota
	squared
	pairwise
)

type shape struct{ Width, Scale int32 }

type layer struct {
	shape
	weights []int8  // by head, unit and input
	biases  []int32 // by head and unit
}

type network struct {
	header
	one          int64 // an activation of 1
	kingBuckets  []uint8
	rows, biases []int16 // of the accumulators
	layers       []layer // of the heads
}

// A reader takes arrays from a file's content, and notes if that is too short.
type reader struct {
	content []byte
	at      int
	failed  bool
}

func take[T any](r *reader, count int) []T {
	size := count * binary.Size(*new(T))
	if count < 0 || size > len(r.content)-r.at {
		r.failed = true
		return nil
	}
	array := make([]T, count)
	_, _ = binary.Decode(r.content[r.at:][:size], binary.LittleEndian, array) // the content is long enough
	r.at += size
	return array
}

// takeAligned is take for an array that starts at a multiple of 64 bytes.
func takeAligned[T any](r *reader, count int) []T {
	r.at = (r.at + 63) / 64 * 64
	return take[T](r, count)
}

func load(name string) (*network, error) {
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	r := &reader{content: content}
	headers := take[header](r, 1)
	if r.failed || string(headers[0].Magic[:]) != "CVNN" || headers[0].Version != 1 {
		return nil, fmt.Errorf("%s is not version 1 of convoy's format for engines", name)
	}
	n := &network{header: headers[0]}
	shapes := take[shape](r, int(n.Layers))
	if len(shapes) < 2 {
		return nil, fmt.Errorf("%s is damaged", name)
	}
	width := int(shapes[0].Width)
	n.one = int64(shapes[0].Scale)
	n.kingBuckets = takeAligned[uint8](r, 64)
	n.rows = takeAligned[int16](r, int(n.Buckets)*768*width)
	n.biases = takeAligned[int16](r, width)
	inputs := 2 * width
	if n.Join == pairwise {
		inputs = width
	}
	for _, s := range shapes[1:] {
		units := int(n.Heads) * int(s.Width)
		l := layer{shape: s, weights: takeAligned[int8](r, units*inputs)}
		l.biases = takeAligned[int32](r, units)
		n.layers = append(n.layers, l)
		inputs = int(s.Width)
	}
	if r.failed {
		return nil, fmt.Errorf("%s is cut short", name)
	}
	return n, nil
}
