package simd

import "unsafe"

// The structs in this file are read by the assembly. Their strides are in bytes.

// A table lists the assembly of one instruction set and element size.
type table struct {
	lanes    int
	tileRows [9]int // of the dense kernels

	dense, sparse                                [9]func(*productArgs) // by width in vectors
	dots                                         [5]func(*productArgs) // by rows of B in a group
	listed, weighted, listedWhole, weightedWhole [9]func(*listArgs)
	listedShort                                  [9]func(*listArgs)
	quantise, quantiseWhole, prefetch, gate      func(*mapArgs)
	rowMasks, columnMasks                        func(*productArgs)
	drop                                         func(*dropArgs)
	transpose, scale                             func(*rowsArgs)
	curve                                        [curveCount]func(*rowsArgs)
	softmax                                      func(*rowsArgs)
	loss                                         [errorCount]func(*rowsArgs)
	reduce                                       func(*updateArgs)
	adamAhead                                    func(*updateArgs)
	update                                       [ruleCount]func(*updateArgs)
	coast                                        [3]func(*coastArgs) // by moments
	gather, widen                                [Float64 + 1]func(*gatherArgs)
	// only in the tables of float64
	moments  [Float64 + 1]func(*momentsArgs)
	decimals func(*decimalsArgs)
	// only in the table of bf16, which has little else but products
	round, pair, roundAndPair func(*rowsArgs)
	// nil where the CPU has no instruction
	combine [unsigned + 1][Max + 1]func(*combineArgs)
}

type productArgs struct {
	a, b, c, start, gate     unsafe.Pointer
	masks                    *uint64
	aRow, aStep, bRow        int
	cRow                     int
	startRow, gateRow        int
	rows, cols, depth        int
	finish                   Epilogue
	high                     uint64 // holds an element
	streams, turn, aheadStep int
	ahead                    [MaxStreams]uintptr // only prefetched, so they may point anywhere
}

type listArgs struct {
	starts                      *int32
	index, ahead, values, table unsafe.Pointer
	c, start, gate              unsafe.Pointer
	startsStep, unit, rows      int
	cRow, startRow, gateRow     int
	finish                      Epilogue
	scale                       float64
	high                        uint64     // holds an element
	Shorts                      [128]int16 // scratch, which only the assembly uses
}

type mapArgs struct {
	a, b, c, dst unsafe.Pointer
	bytes        int
	scale, limit float64
}

type rowsArgs struct {
	x, y, masks       unsafe.Pointer
	stats             *float64
	xRow, yRow        int
	rows, bytes, used int
	scale             float64
}

type dropArgs struct {
	x                        unsafe.Pointer
	keys, laneSteps          *uint32
	xRow, rows, bytes        int
	scale                    float64
	first, vectorStep        uint32
	multiplier1, multiplier2 uint32
	threshold                int32
}

type updateArgs struct {
	parts, w, next, m, v       unsafe.Pointer // parts points at slice headers
	count, skip, bytes         int
	scale, decay, rate, shrink float64
	beta1, gain1, beta2, gain2 float64 // gain is 1-beta
	epsilon, limit, squares    float64
	lead                       float64
}

type coastArgs struct {
	w, next, m, v, series      unsafe.Pointer
	terms, bytes               int
	keep, beta1, beta2, centre float64
	movesMoments               bool
}

type gatherArgs struct {
	table, dst, centre, scale, mask unsafe.Pointer
	low, high, words                unsafe.Pointer // of a scaling that widens
	index                           *int
	tableRow, dstRow                int
	rows, columns, lead             int
}

type combineArgs struct {
	a, b, dst, echo unsafe.Pointer
	bytes           int
}
