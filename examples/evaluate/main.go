// Evaluate scores chess positions with a file of convoy export --format engine, as an engine would.
// It reads a FEN from each line of its input, and prints White's centipawns. It uses nothing of convoy's.
//
//	go run ./examples/evaluate runs/nnue/model.nnue < positions.fen
package main

import (
	"bufio"
	"fmt"
	"log"
	"math"
	"os"
	"strings"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: evaluate NETWORK < FENS")
	}
	n, err := load(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		p, ok := parse(lines.Text())
		if !ok {
			log.Fatalf("%q is not a FEN", lines.Text())
		}
		fmt.Println(n.evaluate(p))
	}
	if err := lines.Err(); err != nil {
		log.Fatal(err)
	}
}

// White is side 0. Kinds are in the order PNBRQK, and squares go from a1 to h8.
type piece struct{ side, kind, square int }

type position struct {
	pieces []piece
	kings  [2]int
	mover  int
}

func parse(fen string) (p position, ok bool) {
	fields := strings.Fields(fen)
	if len(fields) < 2 {
		return p, false
	}
	if fields[1] == "b" {
		p.mover = 1
	}
	read := 0 // squares, from a8 to h1
	for _, c := range strings.ReplaceAll(fields[0], "/", "") {
		if c >= '1' && c <= '8' {
			read += int(c - '0')
			continue
		}
		i := strings.IndexRune("PNBRQKpnbrqk", c)
		if i < 0 {
			return p, false
		}
		p.pieces = append(p.pieces, piece{side: i / 6, kind: i % 6, square: read ^ 56})
		if i%6 == 5 {
			p.kings[i/6] = read ^ 56
		}
		read++
	}
	return p, read == 64 && len(p.pieces) >= 2 && len(p.pieces) <= 32
}

// accumulate adds up the rows of the pieces as one side sees them. An engine would keep these sums, and change
// them by two or three rows for each move. They never overflow.
func (n *network) accumulate(p position, side int) []int16 {
	flip := 56 * side
	bucket := int(n.kingBuckets[p.kings[side]^flip])
	if n.Mirrored == 1 && p.kings[side]%8 >= 4 {
		flip ^= 7
	}
	sums := append([]int16(nil), n.biases...)
	for _, piece := range p.pieces {
		input := 768*bucket + 384*(piece.side^side) + 64*piece.kind + (piece.square ^ flip)
		for unit, weight := range n.rows[input*len(sums):][:len(sums)] {
			sums[unit] += weight
		}
	}
	return sums
}

// activate turns an accumulator into inputs of the head.
func (n *network) activate(sums []int16) (values []int64) {
	for _, sum := range sums {
		values = append(values, n.scale(int64(sum), 1))
	}
	if n.Join == plain {
		return values
	}
	first, second := values, values
	if n.Join == pairwise {
		first, second = values[:len(values)/2], values[len(values)/2:]
	}
	for i := range first {
		first[i] = n.scale(first[i]*second[i], n.one)
	}
	return first
}

// scale divides, with halves rounded up, and clamps.
func (n *network) scale(sum, divisor int64) int64 {
	return min((max(sum, 0)+divisor/2)/divisor, int64(n.Ceiling))
}

// multiply returns the sums of one head's layer.
func (l *layer) multiply(head int, inputs []int64) []int64 {
	sums := make([]int64, l.Width)
	for unit := range sums {
		at := head*len(sums) + unit
		sums[unit] = int64(l.biases[at])
		for i, weight := range l.weights[at*len(inputs):][:len(inputs)] {
			sums[unit] += int64(weight) * inputs[i]
		}
	}
	return sums
}

// evaluate returns White's centipawns.
func (n *network) evaluate(p position) int {
	values := append(n.activate(n.accumulate(p, p.mover)), n.activate(n.accumulate(p, 1-p.mover))...)
	head := (len(p.pieces) - 1) * int(n.Heads) / 32
	hidden, last := n.layers[:len(n.layers)-1], n.layers[len(n.layers)-1]
	for _, l := range hidden {
		values = l.multiply(head, values)
		for unit, sum := range values {
			values[unit] = n.scale(sum, int64(l.Scale))
		}
	}
	output := float64(last.multiply(head, values)[0]) / float64(n.one*int64(last.Scale))
	return int(math.Round(float64(n.Centipawns)*output)) * (1 - 2*p.mover)
}
