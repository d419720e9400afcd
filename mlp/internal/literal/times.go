package literal

// A TimeUnit is what a column of times counts. It is empty for other columns.
type TimeUnit string

// Seconds is the unit of times that are read from text.
const Seconds TimeUnit = "seconds"

// TimeUnits has each unit's length, and its count at the start of 1970.
var TimeUnits = map[TimeUnit]struct{ Nanoseconds, Epoch float64 }{
	"days":           {86400e9, 0},
	Seconds:          {1e9, 0},
	"millis":         {1e6, 0},
	"micros":         {1e3, 0},
	"nanos":          {1, 0},
	"julian_seconds": {1e9, 2440588 * 86400},
}

// FromSeconds converts a time into u.
func (u TimeUnit) FromSeconds(x float64) float64 {
	if u == Seconds {
		return x
	}
	if convert := Seconds.Converter(u); convert != nil {
		return convert(x)
	}
	return x
}

// Converter returns the function that turns times in u into another unit, or nil if they stay as they are.
func (u TimeUnit) Converter(other TimeUnit) func(float64) float64 {
	from, to := TimeUnits[u], TimeUnits[other]
	if u == other || from.Nanoseconds == 0 || to.Nanoseconds == 0 {
		return nil
	}
	// Both are whole numbers, and so exact.
	times, over := max(from.Nanoseconds/to.Nanoseconds, 1), max(to.Nanoseconds/from.Nanoseconds, 1)
	return func(x float64) float64 { return (x-from.Epoch)*times/over + to.Epoch }
}
