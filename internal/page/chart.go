package page

import (
	"cmp"
	"html/template"
	"image/color"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// A Chart has a line for each series or, if it names Bars, stacks the series' values in each bar.
type Chart struct {
	Title, X, Y string
	Series      []Series
	Bars        []string
	LogY        bool // if the values are positive and far apart
	Doubling    bool // the x axis is logarithmic, with a tick at each x
}

// A Series is points with a name.
type Series struct {
	Name   string
	Guide  bool // drawn as a grey, dashed line
	Ringed bool // its points are marked with rings, and not joined
	Style  Style
	points plotter.XYs
}

// A Style sets a series apart from the plain one before it, whose colour it takes.
type Style int

// The styles.
const (
	Plain  Style = iota
	Dashed       // with no dots
	Hollow       // dotted, with rings
)

// Sort orders the points by x.
func (s *Series) Sort() {
	slices.SortStableFunc(s.points, func(a, b plotter.XY) int { return cmp.Compare(a.X, b.X) })
}

// Add adds a point.
func (s *Series) Add(x, y float64) { s.points = append(s.points, plotter.XY{X: x, Y: y}) }

// Extend adds the points of another series.
func (s *Series) Extend(other Series) { s.points = append(s.points, other.points...) }

// Empty reports whether there is nothing to draw.
func (c Chart) Empty() bool {
	return !slices.ContainsFunc(c.Series, func(s Series) bool { return len(s.points) > 0 })
}

// palette is Okabe and Ito's, which readers with colour blindness can tell apart.
var palette = []color.RGBA{
	{0, 114, 178, 255}, {230, 159, 0, 255}, {0, 158, 115, 255},
	{204, 121, 167, 255}, {86, 180, 233, 255}, {213, 94, 0, 255},
}

// SVG draws the chart.
func (c Chart) SVG() (template.HTML, error) {
	p := plot.New()
	p.X.Label.Text, p.Y.Label.Text = c.X, c.Y
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, color.Gray{225}
	p.Add(grid)
	legend, add := plot.NewLegend(), c.addLines
	if c.Bars != nil {
		add = c.addBars
	}
	if err := add(p, &legend); err != nil {
		return "", err
	}
	fonts := []*font.Font{
		&p.X.Label.TextStyle.Font, &p.X.Tick.Label.Font,
		&p.Y.Label.TextStyle.Font, &p.Y.Tick.Label.Font,
		&legend.TextStyle.Font,
	}
	for _, f := range fonts {
		f.Variant, f.Size = "Sans", 9
	}
	const width, height, gap = 420, 240, 8
	svg := vgsvg.New(width, height)
	canvas := draw.New(svg)
	legend.Top = true
	legend.Left = true
	legend.Padding = 4
	legend.ThumbnailWidth = 14
	margin := legend.Rectangle(canvas).Size().X + 2*gap
	p.Draw(draw.Crop(canvas, 2, -margin, 4, -gap))
	legend.Draw(draw.Crop(canvas, width-margin+gap, 0, 0, -gap))
	var text strings.Builder
	_, err := svg.WriteTo(&text)
	_, element, _ := strings.Cut(text.String(), "<svg")
	// The canvas escapes its text.
	withFallbacks := strings.ReplaceAll(element, "Liberation Sans", "Liberation Sans,Arial,sans-serif")
	return template.HTML("<svg" + withFallbacks), err
}

func (c Chart) addLines(p *plot.Plot, legend *plot.Legend) error {
	var ticks plot.ConstantTicks
	colour := -1
	for _, s := range c.Series {
		if s.Style == Plain || colour < 0 {
			colour++
		}
		if len(s.points) == 0 {
			continue
		}
		line, dots, err := plotter.NewLinePoints(s.points)
		if err != nil {
			return err
		}
		line.Color, line.Width = palette[colour%len(palette)], 1.5
		dots.Color, dots.Shape = line.Color, draw.CircleGlyph{}
		if s.Ringed {
			dots.GlyphStyle = draw.GlyphStyle{Color: color.Black, Radius: 4.5, Shape: draw.RingGlyph{}}
			p.Add(dots)
			legend.Add(s.Name, dots)
			continue
		}
		thumbnails := []plot.Thumbnailer{line}
		if s.Style == Hollow {
			line.Dashes = []vg.Length{1.5, 2.5}
			dots.Shape = draw.RingGlyph{}
			thumbnails = append(thumbnails, dots)
		}
		switch {
		case s.Style == Dashed:
			line.Dashes = []vg.Length{5, 3}
		case s.Guide:
			line.Color = color.Gray{150}
			line.Width = 1
			line.Dashes = []vg.Length{4, 3}
		case len(s.points) <= 30:
			p.Add(dots)
		}
		p.Add(line)
		legend.Add(s.Name, thumbnails...)
		for _, point := range s.points {
			tick := plot.Tick{Value: point.X, Label: strconv.FormatFloat(point.X, 'g', -1, 64)}
			if c.Doubling && !slices.Contains(ticks, tick) {
				ticks = append(ticks, tick)
			}
		}
	}
	if c.Doubling {
		p.X.Scale = plot.LogScale{}
		p.X.Tick.Marker = ticks
		p.X.Min /= 1.05
		p.X.Max *= 1.05
		p.Y.Min = 0
	}
	if c.LogY && p.Y.Min > 0 && p.Y.Max > 30*p.Y.Min {
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.LogTicks{Prec: -1}
	} else {
		// The search for round ticks needs a range that is not lost in rounding.
		p.Y.Max = max(p.Y.Max, p.Y.Min+1e-6*math.Abs(p.Y.Min)+1e-30)
		p.Y.Tick.Marker = plot.TickerFunc(shortTicks)
	}
	return nil
}

func shortTicks(lowest, highest float64) []plot.Tick {
	ticks := plot.DefaultTicks{}.Ticks(lowest, highest)
	for i, t := range ticks {
		if t.Label != "" {
			ticks[i].Label = strconv.FormatFloat(t.Value, 'g', 7, 64)
		}
	}
	return ticks
}

func (c Chart) addBars(p *plot.Plot, legend *plot.Legend) error {
	var below *plotter.BarChart
	for i, s := range c.Series {
		bars, err := plotter.NewBarChart(plotter.YValues{XYer: s.points}, vg.Length(min(22, 150/float64(len(c.Bars)))))
		if err != nil {
			return err
		}
		bars.Color = palette[i%len(palette)]
		bars.LineStyle.Width = 0
		bars.Horizontal = true
		if below != nil {
			bars.StackOn(below)
		}
		below = bars
		p.Add(bars)
		legend.Add(s.Name, bars)
	}
	p.NominalY(c.Bars...)
	return nil
}
