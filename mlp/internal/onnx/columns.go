package onnx

import (
	"math"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// inputs are what the networks take of a table.
type inputs struct {
	dense    value // a matrix of float32
	places   []int // of its columns, among the network's inputs
	lookedUp []category
	variant  value // if a column chooses one
}

// A category is a column of them, whose inputs are 0 but for one.
type category struct {
	index        value // of each row's, or -1
	first, count int   // its inputs
	scale        float64
}

// mostMultiplied is the most categories of a column that are multiplied as dense inputs, and not looked up.
const mostMultiplied = 100

// columns declares the graph's inputs, and encodes them as [schema.Column.Put] and [schema.Column.Ramps] do.
func (g *graph) columns(m *model.Model) (in inputs) {
	s := m.Schema
	r := record{element: float32s}
	isWide := func(c schema.Column) bool { return c.NeedsFloat64() }
	if m.Element() == simd.Float64 || slices.ContainsFunc(s.Inputs, isWide) {
		r.element = float64s
	}
	var few []category
	first := 0
	for i := range s.Inputs {
		c := &s.Inputs[i]
		if c.Categories == nil {
			g.addNumbers(&r, c, &s.Origin)
			in.places = appendRange(in.places, first, c.Width())
			first += c.Width()
			continue
		}
		found := category{index: g.categoryIndex(c), first: first, count: c.Width(), scale: c.Scale}
		if c.Name == s.VariantBy {
			in.variant = g.do("Max", found.index, g.integers(0))
		}
		if found.count <= mostMultiplied {
			few = append(few, found)
		} else {
			in.lookedUp = append(in.lookedUp, found)
		}
		first += c.Width()
	}
	var parts []value
	if r.values != nil {
		parts = append(parts, g.widen(&r))
	}
	for _, c := range few {
		parts = append(parts, g.oneHot(c))
		in.places = appendRange(in.places, c.first, c.count)
	}
	if parts != nil {
		in.dense = g.join(parts...)
	}
	return in
}

func appendRange(list []int, first, count int) []int {
	for i := range count {
		list = append(list, first+i)
	}
	return list
}

// A record is the columns of numbers, and what is derived from them, before they are scaled.
type record struct {
	values  []value // of float64
	ramps   []simd.Ramp
	element element // in which convoy holds and scales it, so that both round alike
}

// addNumbers declares a column of numbers or times, and adds it to a record.
func (g *graph) addNumbers(r *record, c *schema.Column, origin *schema.Origin) {
	var x value
	if unit := origin.TimeUnits[c.Name]; unit != "" {
		x = g.readTimes(c.Name, unit, origin)
	} else {
		x = g.input(c.Name, float64s)
	}
	missing := g.do("IsNaN", x)
	for _, code := range literal.NewMissingWords(origin.Missing).Numbers {
		missing = g.do("Or", missing, g.do("Equal", x, g.numbers(float64s, code)))
	}
	x = g.do("Where", missing, g.numbers(float64s, c.Mean), x)
	r.ramps = append(r.ramps, c.Ramps(len(r.values))...)
	r.values = append(r.values, x)
	if c.Indicator {
		r.values = append(r.values, g.cast(missing, float64s))
	}
	for _, period := range c.Periods {
		turns := g.do("Div", x, g.numbers(float64s, period))
		part := g.do("Sub", turns, g.cast(g.cast(turns, int64s), float64s))
		angle := g.cast(g.do("Mul", part, g.numbers(float64s, 2*math.Pi)), float32s) // runtimes lack Cos in float64
		r.values = append(r.values, g.cast(g.do("Sin", angle), float64s), g.cast(g.do("Cos", angle), float64s))
	}
}

// widen returns an input for each of a record's ramps.
func (g *graph) widen(r *record) value {
	scaling := simd.NewWidening(r.ramps)
	var sources []int
	for _, ramp := range r.ramps {
		sources = append(sources, ramp.Source)
	}
	x := g.pick(g.cast(g.join(r.values...), r.element), sources...)
	x = g.do("Sub", x, g.numbers(r.element, scaling.Centre...))
	x = g.do("Mul", x, g.numbers(r.element, scaling.Scale...))
	x = g.do("Max", x, g.numbers(r.element, scaling.Low...))
	x = g.do("Min", x, g.numbers(r.element, scaling.High...))
	return g.cast(x, float32s)
}

func (g *graph) oneHot(c category) value {
	isOwn := g.do("Equal", c.index, g.integers(appendRange(nil, 0, c.count)...))
	return g.do("Where", isOwn, g.numbers(float32s, c.scale), g.numbers(float32s, 0))
}

// categoryIndex declares a column of categories, and looks up each row's among their usual spellings.
func (g *graph) categoryIndex(c *schema.Column) value {
	lookup := literal.NewLookup(c.Categories)
	var keys []string
	for _, word := range c.Categories {
		keys = append(keys, spellingsOf(word)...)
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	var indices []int
	for _, key := range keys {
		indices = append(indices, lookup.Find(strings.TrimSpace(key)))
	}
	return g.add(node{
		operator: "LabelEncoder",
		domain:   machineLearning,
		inputs:   []value{g.input(c.Name, texts)},
		attributes: []attribute{
			textList("keys_strings", keys), integerList("values_int64s", indices), integer("default_int64", -1),
		},
	})
}

// spellingsOf lists ways in which a table or a program may write a word. ONNX cannot trim text, and folds its case
// only by a locale that many systems lack.
func spellingsOf(word string) []string {
	all := []string{word, strings.ToLower(word), strings.ToUpper(word), cases.Title(language.Und).String(word)}
	x, hasValue := literal.NumberFormat{}.Parse([]byte(word))
	if !hasValue {
		x, hasValue = literal.TruthValue(word)
	}
	if hasValue {
		all = append(all, literal.FormatNumber(x))
	}
	if hasValue && !literal.NotWhole(x) { // as pandas has it in a column with gaps
		all = append(all, literal.FormatNumber(x)+".0")
	}
	for _, spelling := range all {
		all = append(all, " "+spelling, spelling+" ")
	}
	return all
}
