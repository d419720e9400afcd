package simd

// A Scaling maps a row x of a table to inputs. Input j is (x[j] - Centre[j]) * Scale[j], or, if the scaling widens,
//
//	min(max((x[Source[j]] - Centre[j]) * Scale[j], Low[j]), High[j])
//
// A NaN stays one. Do not change a scaling once it is made.
type Scaling struct {
	Centre, Scale []float64
	// These three are nil unless it widens. Source starts at 0, and rises by 0 or 1 at a time.
	Source    []int32
	Low, High []float64

	single factors[float32]
	double factors[float64]
}

// factors are a scaling in one precision, padded with zeros to whole cache lines.
type factors[W Float] struct {
	centre, scale, low, high []W
	source                   []int32
	// words has, for each 32 bits of the inputs, the place of the source's in a row of W.
	words []int32
}

// NewScaling returns the scaling with these factors.
func NewScaling(centre, scale []float64) *Scaling {
	return (&Scaling{Centre: centre, Scale: scale}).prepared()
}

// A Ramp is one input of a scaling that widens.
type Ramp struct {
	Source                   int
	Centre, Scale, Low, High float64
}

// At returns the input for a value of its source.
func (r *Ramp) At(x float64) float64 {
	y := (x - r.Centre) * r.Scale
	if y < r.Low {
		return r.Low
	}
	if y > r.High {
		return r.High
	}
	return y
}

// NewWidening returns the scaling that has an input for each ramp.
func NewWidening(ramps []Ramp) *Scaling {
	s, last := &Scaling{}, -1
	for _, r := range ramps {
		if r.Source != last+1 && r.Source != max(last, 0) {
			panic("simd: the ramps do not take a row's columns in turn")
		}
		last = r.Source
		s.Source = append(s.Source, int32(r.Source))
		s.Centre = append(s.Centre, r.Centre)
		s.Scale = append(s.Scale, r.Scale)
		s.Low = append(s.Low, r.Low)
		s.High = append(s.High, r.High)
	}
	return s.prepared()
}

func (s *Scaling) prepared() *Scaling {
	s.single = factorsOf[float32](s)
	s.double = factorsOf[float64](s)
	return s
}

func factorsOf[W Float](s *Scaling) factors[W] {
	padded := func(values []float64) []W {
		converted := Alloc[W](Padded[W](len(values)))
		Convert(converted, values)
		return converted
	}
	f := factors[W]{centre: padded(s.Centre), scale: padded(s.Scale), source: s.Source}
	if s.Source == nil {
		return f
	}
	f.low, f.high = padded(s.Low), padded(s.High)
	perInput := sizeOf[W]() / 4
	f.words = Alloc[int32](len(f.scale) * perInput)
	for k := range f.words {
		source := s.Source[min(k/perInput, len(s.Source)-1)]
		f.words[k] = source*int32(perInput) + int32(k%perInput)
	}
	return f
}
