package simd

// A bf16Twin is the portable twin of the kernels for bf16. A product of two such numbers is exact in float32, so it
// widens the pairs, and multiplies them as float32.
type bf16Twin struct {
	unit    *Unit[float32]
	a, b    Matrix[float32]
	product GEMM[float32]
}

func newBF16Twin() *bf16Twin {
	return &bf16Twin{
		unit: NewUnit[float32](InUse()),
		a:    Matrix[float32]{Alloc[float32](blockRows * pairedDepth), pairedDepth},
		b:    Matrix[float32]{Alloc[float32](pairedDepth * Panel[float32]()), Panel[float32]()},
	}
}

// roundAsHardware takes denormal numbers for zero, as the instruction does.
func roundAsHardware(x float32) BF16 {
	const sign, leastNormal = 0x8000, 0x1p-126
	if -leastNormal < x && x < leastNormal {
		return ToBF16(x) & sign
	}
	return ToBF16(x)
}

func roundRows(dst Matrix[BF16], src Matrix[float32], rows, cols int) {
	for i := range rows {
		rounded := dst.Row(i, cols)
		for j, x := range src.Row(i, cols) {
			rounded[j] = roundAsHardware(x)
		}
	}
}

func pairRows(dst Matrix[float32], src factor, rows, cols int) {
	clear(dst.Row((rows-1)/2, cols))
	for i := range rows {
		halves := As[BF16](dst.Row(i/2, cols))[i%2:]
		if src.rounded.Data != nil {
			for j, x := range src.rounded.Row(i, cols) {
				halves[2*j] = x
			}
			continue
		}
		for j, x := range src.exact.Row(i, cols) {
			halves[2*j] = roundAsHardware(x)
		}
	}
}

// widenColumns is the reverse of pairRows, for so many rows of pairs. It pads dst with zeros.
func widenColumns(dst, pairs Matrix[float32], rows, cols int) {
	for i := range 2 * rows {
		halves, wide := As[BF16](pairs.Row(i/2, cols))[i%2:], dst.Row(i, Padded[float32](cols))
		for j := range cols {
			wide[j] = halves[2*j].Float32()
		}
		clear(wide[cols:])
	}
}

func (t *bf16Twin) multiplyPairs(p *GEMM[float32]) {
	wide := &t.product
	*wide = *p
	wide.Depth = 2 * p.Depth
	wide.A, wide.B = t.a, t.b
	if p.Form == TransposedA {
		wide.A.Stride = blockRows
		widenColumns(wide.A, p.A, p.Depth, p.Rows)
	}
	for i := 0; i < p.Rows && p.Form != TransposedA; i++ {
		row := wide.A.Row(i, Padded[float32](wide.Depth))
		for k, x := range As[BF16](p.A.Row(i, p.Depth)) {
			row[k] = x.Float32()
		}
		clear(row[wide.Depth:])
	}
	widenColumns(wide.B, p.B, p.Depth, p.Cols)
	t.unit.Multiply(wide)
}
