package simd

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

// eachVariant runs a test for every instruction set in both precisions.
func eachVariant(t *testing.T, single func(*testing.T, *Unit[float32]), double func(*testing.T, *Unit[float64])) {
	for _, isa := range Available() {
		t.Run(string(isa)+"/f32", func(t *testing.T) { single(t, NewUnit[float32](isa)) })
		t.Run(string(isa)+"/f64", func(t *testing.T) { double(t, NewUnit[float64](isa)) })
	}
}

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func epsilon[T Float]() float64 {
	if sizeOf[T]() == 4 {
		return 0x1p-23
	}
	return 0x1p-52
}

// randomMatrix has a random alignment and stride. Its gaps and the line after it
// hold random values too, so that comparing all of Data finds a stray write.
func randomMatrix[T Float](r *rand.Rand, rows, cols int, density float64) Matrix[T] {
	stride := cols + r.IntN(5)
	data := make([]T, rows*stride+2*Line[T]())[r.IntN(Line[T]()):]
	for i := range data {
		if r.Float64() < density {
			data[i] = T(r.NormFloat64())
		}
	}
	return Matrix[T]{data, stride}
}

func clone[T Float](m Matrix[T]) Matrix[T] { return Matrix[T]{slices.Clone(m.Data), m.Stride} }

// near checks that got is within ulps roundings of want, relative to want or to 1.
func near[T Float](t *testing.T, what string, got, want []T, ulps float64) {
	t.Helper()
	for i := range want {
		limit := ulps * epsilon[T]() * max(1, math.Abs(float64(want[i])))
		if got[i] != want[i] && !(math.Abs(float64(got[i]-want[i])) <= limit) {
			t.Fatalf("%s: element %d is %v, want %v", what, i, got[i], want[i])
		}
	}
}

func TestAssemblyIsTestedInCI(t *testing.T) {
	if os.Getenv("CI") != "" && tableFor(AVX2, 4) != nil && !slices.Contains(Available(), AVX2) {
		t.Fatal("this machine cannot run the assembly")
	}
	t.Log("instruction sets:", Available())
}

func TestMultiply(t *testing.T) { eachVariant(t, testMultiply, testMultiply) }

func testMultiply[T Float](t *testing.T, u *Unit[T]) {
	r := seeded()
	size := func() int { return 1 + r.IntN([]int{3, 14, 70, 300}[r.IntN(4)]) }
	for range 1200 {
		p := GEMM[T]{
			Rows: size(), Depth: size(), Cols: min(size(), Panel[T]()), Form: Form(r.IntN(3)),
			Epilogue: Epilogue(r.IntN(4)), High: []T{1, T(math.Inf(1))}[r.IntN(2)],
		}
		if r.IntN(20) == 0 {
			p.Depth, p.Cols = 1100, 1+r.IntN(20)
		}
		density, cols := []float64{0, 0.1, 0.5, 1}[r.IntN(4)], Padded[T](p.Cols)
		p.A, p.B = randomMatrix[T](r, p.Rows, Padded[T](p.Depth), density), zeroPadded[T](r, p.Depth, p.Cols)
		switch p.Form {
		case TransposedA:
			p.A = randomMatrix[T](r, p.Depth, p.Rows, density)
		case TransposedB:
			p.B = zeroPadded[T](r, p.Cols, p.Depth)
		}
		p.Gate, p.Ahead = randomMatrix[T](r, p.Rows, cols, 0.7), [][]T{p.A.Data, p.A.Data, p.A.Data}[:r.IntN(4)]
		c, start := randomMatrix[T](r, p.Rows, cols, 1), r.IntN(3)
		run := func(multiply func(*GEMM[T]), sparse bool) []T {
			p.C, p.Sparse = clone(c), sparse
			p.Start = []Matrix[T]{{}, {Data: p.Gate.Data}, p.C}[start]
			multiply(&p)
			return p.C.Data
		}
		want := run(multiply, false)
		dense := run(u.Multiply, false)
		sparse := run(u.Multiply, true)
		what := fmt.Sprintf("%dx%dx%d form=%d finish=%d start=%d", p.Rows, p.Depth, p.Cols, p.Form, p.Epilogue, start)
		near(t, what, dense, want, 8*float64(p.Depth))
		near(t, what+", skipping zeros", sparse, dense, 0)

		p.Steady = true
		if p.Form != AsWritten {
			continue
		}
		all := run(u.Multiply, true)
		p.Rows = 1
		near(t, what+", one row alone", run(u.Multiply, true)[:cols], all[:cols], 0)
	}
}

func zeroPadded[T Float](r *rand.Rand, rows, cols int) Matrix[T] {
	m := randomMatrix[T](r, rows, Padded[T](cols), 1)
	for i := range rows {
		clear(m.Row(i, Padded[T](cols))[cols:])
	}
	return m
}

func TestNaNSurvivesAProduct(t *testing.T) { eachVariant(t, testNaN, testNaN) }

func testNaN[T Float](t *testing.T, u *Unit[T]) {
	r, n := seeded(), Panel[T]()
	p := GEMM[T]{Rows: 1, Depth: n, Cols: n, Epilogue: Clamp, High: 1, Sparse: true}
	p.A, p.B, p.C = randomMatrix[T](r, 1, n, 0), randomMatrix[T](r, n, n, 1), randomMatrix[T](r, 1, n, 1)
	p.A.Data[5] = T(math.NaN())
	u.Multiply(&p)
	if !math.IsNaN(float64(p.C.Data[0])) {
		t.Fatalf("got %v, want NaN", p.C.Data[0])
	}
}

func TestTranspose(t *testing.T) { eachVariant(t, testTranspose, testTranspose) }

func testTranspose[T Float](t *testing.T, u *Unit[T]) {
	r := seeded()
	for rows := 1; rows < 70; rows++ {
		cols := 1 + r.IntN(70)
		src, got := randomMatrix[T](r, rows, cols, 1), randomMatrix[T](r, cols, rows, 1)
		want := clone(got)
		for k := range rows * cols {
			want.Row(k%cols, rows)[k/cols] = src.Row(k/cols, cols)[k%cols]
		}
		u.Transpose(got, src, rows, cols)
		near(t, fmt.Sprint(rows, "x", cols), got.Data, want.Data, 0)
	}
}

func TestActivate(t *testing.T) { eachVariant(t, testActivate, testActivate) }

func testActivate[T Float](t *testing.T, u *Unit[T]) {
	r := seeded()
	for curve := range curveCount {
		for _, spread := range []T{1e-6, 0.1, 1, 5, 100, 1e6} {
			const rows, cols = 37, 48
			x, slope := randomMatrix[T](r, rows, cols, 0.95), randomMatrix[T](r, rows, cols, 1)
			for i := range x.Data {
				x.Data[i] *= spread
			}
			wantX, wantSlope := clone(x), clone(slope)
			u.Activate(curve, x, slope, rows, cols)
			activate(curve, wantX, wantSlope, rows, cols)
			near(t, fmt.Sprint("slope of curve ", curve), slope.Data, wantSlope.Data, 8)
			for i := range x.Data {
				if curve != Sigmoid && spread < 1 { // small values keep their relative precision
					x.Data[i], wantX.Data[i] = x.Data[i]/spread, wantX.Data[i]/spread
				}
			}
			near(t, fmt.Sprint("curve ", curve), x.Data, wantX.Data, 8)
		}
	}
}

func TestTanhSaturates(t *testing.T) { eachVariant(t, testSaturation, testSaturation) }

func testSaturation[T Float](t *testing.T, u *Unit[T]) {
	const n = 1 << 12
	x, slope := make([]T, n), make([]T, n)
	for i := range x {
		x[i] = T(i-n/2) / 64
	}
	x[1] = T(math.NaN())
	u.Activate(Tanh, Matrix[T]{x, n}, Matrix[T]{slope, n}, 1, n)
	if x[0] != -1 || x[n-1] != 1 || !math.IsNaN(float64(x[1])) || slices.Min(slope[2:]) != 0 {
		t.Errorf("the ends are %v and %v, NaN gives %v, and the least slope is %v",
			x[0], x[n-1], x[1], slices.Min(slope[2:]))
	}
}

func TestLosses(t *testing.T) { eachVariant(t, testLosses, testLosses) }

func testLosses[T Float](t *testing.T, u *Unit[T]) {
	r := seeded()
	for classes := 1; classes < 50; classes++ {
		rows, cols := 1+r.IntN(9), Padded[T](classes)
		x, got := randomMatrix[T](r, rows, cols, 1), randomMatrix[T](r, rows, cols, 1)
		want := clone(got)
		for e := range errorCount {
			for _, spread := range []T{1, 30, 1.0 / 30} {
				for i := range x.Data {
					x.Data[i] *= spread
				}
				got, want := clone(got), clone(got)
				sum := u.Compare(e, x, got, rows, classes, 0.25)
				near(t, fmt.Sprint("error ", e), []T{T(sum)}, []T{T(compare(e, x, want, rows, classes, 0.25))}, 32)
				near(t, fmt.Sprint("slope of error ", e), got.Data, want.Data, 4)
			}
		}
		for i := range rows {
			for j, logit := range x.Row(i, cols) {
				x.Row(i, cols)[j] = logit * T(i*i*i)
				if j >= classes {
					x.Row(i, cols)[j] = T(math.Inf(-1))
				}
			}
		}
		stats, wantStats := u.Softmax(x, got, rows, cols), make([]float64, 2*rows)
		softmax(x, want, cols, wantStats)
		near(t, "softmax", got.Data, want.Data, 4)
		near(t, "statistics", stats, wantStats, 8*epsilon[T]()/epsilon[float64]())
		near(t, "padding", got.Row(0, cols)[classes:], make([]T, cols-classes), 0)
	}
}

func TestUpdate(t *testing.T) { eachVariant(t, testUpdate, testUpdate) }

func testUpdate[T Float](t *testing.T, u *Unit[T]) {
	r := seeded()
	for trial := range 60 {
		n, skip := Line[T]()*(1+r.IntN(5)), r.IntN(20)
		random := func() []T { return randomMatrix[T](r, 1, n+skip, 0.8).Data }
		parts := make([][]T, 1+r.IntN(4))
		for i := range parts {
			parts[i] = random()
		}
		w := random()
		m := random()
		v := random()
		for i := range v {
			v[i] *= v[i]
		}
		wantW := slices.Clone(w)
		wantM := slices.Clone(m)
		wantV := slices.Clone(v)
		step := &Step{Rule(trial) % ruleCount, 0.5, 0.01, 0.1, 0.99, 0.9, 0.75, 1e-3, float64(trial / 4 % 2), 0}
		u.Update(step, w, (&State[T]{w[:n], m, v}).All(), parts, skip)
		update(step, wantW, State[T]{wantW[:n], wantM, wantV}, parts, skip)
		near(t, "weights", w, wantW, 64)
		near(t, "moments", slices.Concat(m, v), slices.Concat(wantM, wantV), 4)

		if step.Rule == Adam {
			ahead, wantAhead := [][]T{slices.Clone(parts[0])}, [][]T{slices.Clone(parts[0])}
			u.UpdateAhead(step, (&State[T]{w[:n], m, v}).All(), ahead, skip, 2)
			NewUnit[T](Portable).UpdateAhead(step, (&State[T]{wantW[:n], wantM, wantV}).All(), wantAhead, skip, 2)
			near(t, "weights, and those ahead", slices.Concat(w, ahead[0]), slices.Concat(wantW, wantAhead[0]), 128)
		}

		squares := u.Reduce(w[:n], parts, skip)
		near(t, "squares", []T{T(squares)}, []T{T(reduce(wantW[:n], parts, skip))}, 16)
		near(t, "sum", w, wantW, 0)
	}
}

func TestListsAndMaps(t *testing.T) { eachVariant(t, testListsAndMaps, testListsAndMaps) }

func testListsAndMaps[T Float](t *testing.T, u *Unit[T]) {
	r := seeded()
	for trial := range 80 {
		rows, cols := r.IntN(6), Line[T]()*(1+trial%20)
		s := ListSum[T]{
			Rows: rows, Cols: cols, Starts: []int32{0}, Step: 1 + r.IntN(2), Ahead: trial % 4,
			Epilogue: Epilogue(r.IntN(2)), High: 1,
		}
		s.Table, s.C = randomMatrix[T](r, 9, cols, 1), randomMatrix[T](r, rows, cols, 1)
		for range rows * s.Step {
			for range r.IntN(7) {
				s.Index = append(s.Index, r.Int32N(9))
			}
			s.Starts = append(s.Starts, int32(len(s.Index)))
		}
		if trial%3 > 0 {
			s.Values, s.Start = randomMatrix[T](r, 1, len(s.Index), 1).Data, s.Table.Row(3, cols)
		}
		portable := NewUnit[T](Portable)
		if trial%7 > 3 {
			s.Whole, s.Scale = Matrix[int16]{make([]int16, 9*cols), cols}, 1.0/255
			s.Short = trial%7 > 4
			wanted := make([]int16, cols)
			for i := range 9 {
				u.QuantiseWhole(s.Whole.Row(i, cols), s.Table.Row(i, cols), s.Table.Data, nil, 255, 2)
				portable.QuantiseWhole(wanted, s.Table.Row(i, cols), s.Table.Data, nil, 255, 2)
				if !slices.Equal(s.Whole.Row(i, cols), wanted) {
					t.Fatalf("the whole numbers are %v, not %v", s.Whole.Row(i, cols), wanted)
				}
			}
		}
		want := s
		want.C = clone(s.C)
		u.SumLists(&s)
		sumLists(&want)
		near(t, "sums", s.C.Data, want.C.Data, 16)

		a := s.Table.Row(0, cols)
		b := s.Table.Row(1, cols)
		c := s.Table.Row(2, cols)
		got, wanted := make([]T, cols), make([]T, cols)
		u.Quantise(got, a, b, 255, 2)
		portable.Quantise(wanted, a, b, 255, 2)
		near(t, "quantised", got, wanted, 0)
		u.Gate(got[trial%7:], a, b, c, 2, 1)
		portable.Gate(wanted[trial%7:], a, b, c, 2, 1)
		near(t, "gated", got, wanted, 0)
	}
}

func TestGather(t *testing.T) { eachVariant(t, testGather, testGather) }

func testGather[T Float](t *testing.T, u *Unit[T]) {
	r := seeded()
	for columns := 1; columns < 70; columns++ {
		element := Element(r.IntN(3))
		table := &Table{Alloc[byte](9 * columns * element.Size()), element, 9, columns, columns}
		centre, scale := make([]float64, columns), make([]float64, columns)
		for j := range columns {
			centre[j], scale[j] = float64(r.IntN(100)), r.NormFloat64()
			for i := range table.Rows {
				table.Set(i, j, 255*r.Float64())
			}
		}
		index := r.Perm(table.Rows)[:1+r.IntN(table.Rows)]
		got := randomMatrix[T](r, len(index), Padded[T](columns), 1)
		for i := range index {
			clear(got.Row(i, Padded[T](columns))[columns:])
		}
		want := clone(got)
		for i, row := range index {
			for j := range columns {
				want.Row(i, columns)[j] = T((table.At(row, j) - centre[j]) * scale[j])
			}
		}
		u.Gather(got, table, NewScaling(centre, scale), index)
		near(t, fmt.Sprint(columns, " columns of type ", element), got.Data, want.Data, 2)
	}
}

func TestCombine(t *testing.T) {
	for _, isa := range Available() {
		c := NewCombiner(isa)
		testCombine[float32](t, c)
		testCombine[float64](t, c)
		testCombine[int32](t, c)
		testCombine[uint32](t, c)
		testCombine[int64](t, c)
		testCombine[uint64](t, c)
		testCombine[int8](t, c)
	}
}

func testCombine[T Number](t *testing.T, c *Combiner) {
	r := seeded()
	for trial := range 280 {
		op, n := Op(trial%4), trial/4
		a := make([]T, n)
		b := make([]T, n)
		dst := make([]T, n+1)
		echo := make([]T, n+1)
		for i := range n {
			a[i], b[i] = T(r.IntN(19)-9), T(r.IntN(19)-9)
			if r.IntN(9) == 0 && kindOf[T]() == floats {
				[][]T{a, b}[r.IntN(2)][i] = T(math.NaN())
			}
		}
		Combine(c, op, dst[:n], echo, a, b)
		want := make([]T, n+1)
		for i := range n {
			want[i] = Apply(op, a[i], b[i])
		}
		if fmt.Sprint(dst, echo) != fmt.Sprint(want, want) {
			t.Fatalf("%T, op %d: got %v and %v, want %v", a, op, dst, echo, want)
		}
	}
}

func BenchmarkMultiply(b *testing.B) {
	u, r := NewUnit[float32](Available()[0]), seeded()
	for _, s := range [][3]int{{2, 8, 16}, {128, 64, 64}, {64, 784, 128}, {128, 64, 128}, {256, 1024, 128}} {
		for _, density := range []float64{1, 0.75, 0.5, 0.25} {
			for form := range TransposedA + 1 {
				p := GEMM[float32]{Rows: s[0], Depth: s[1], Cols: s[2], Sparse: density < 1, Form: form}
				aligned := func(rows, stride int, density float64) Matrix[float32] {
					m := Matrix[float32]{Alloc[float32](rows * stride), stride}
					copy(m.Data, randomMatrix[float32](r, rows, stride, density).Data)
					return m
				}
				side := Padded[float32](max(p.Rows, p.Depth)) | 16
				p.A, p.B, p.C = aligned(side, side, density), aligned(p.Depth, p.Cols, 1), aligned(p.Rows, p.Cols, 1)
				b.Run(fmt.Sprintf("%dx%dx%d/density=%v/form=%d", s[0], s[1], s[2], density, form), func(b *testing.B) {
					for b.Loop() {
						u.Multiply(&p)
					}
					b.ReportMetric(2*float64(b.N*s[0]*s[1]*s[2])/float64(b.Elapsed()), "GFLOP/s")
				})
			}
		}
	}
}
