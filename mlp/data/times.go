package data

// A timeUnit is what a column of times counts. It is empty for other columns.
type timeUnit string

// seconds is the unit of times that are read from text.
const seconds timeUnit = "seconds"

// timeUnits has each unit's length, and its count at the start of 1970.
var timeUnits = map[timeUnit]struct{ nanoseconds, epoch float64 }{
	"days":           {86400e9, 0},
	seconds:          {1e9, 0},
	"millis":         {1e6, 0},
	"micros":         {1e3, 0},
	"nanos":          {1, 0},
	"julian_seconds": {1e9, 2440588 * 86400},
}

// fromSeconds converts a time into u.
func (u timeUnit) fromSeconds(x float64) float64 {
	if u == seconds {
		return x
	}
	if convert := seconds.converter(u); convert != nil {
		return convert(x)
	}
	return x
}

// converter returns the function that turns times in u into another unit, or nil if they stay as they are.
func (u timeUnit) converter(other timeUnit) func(float64) float64 {
	from, to := timeUnits[u], timeUnits[other]
	if u == other || from.nanoseconds == 0 || to.nanoseconds == 0 {
		return nil
	}
	// Both are whole numbers, and so exact.
	times, over := max(from.nanoseconds/to.nanoseconds, 1), max(to.nanoseconds/from.nanoseconds, 1)
	return func(x float64) float64 { return (x-from.epoch)*times/over + to.epoch }
}

// unitsOf returns the units of those of a schema's columns that hold times in h.
func (h *header) unitsOf(columns []Column) (units map[string]timeUnit) {
	for _, c := range columns {
		if unit := h.columns[c.Position].unit; unit != "" {
			if units == nil {
				units = map[string]timeUnit{}
			}
			units[c.Name] = unit
		}
	}
	return units
}
