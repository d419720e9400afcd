package simd

// UnitStep is what a [Mask] adds to a row's key from one column to the next: 2³² over the golden ratio.
const UnitStep = 0x9e3779b9

// The multipliers of [Scramble], which are those of Chris Wellons's lowbias32.
const (
	firstMultiplier  = 0x7feb352d
	secondMultiplier = 0x846ca68b
)

// Scramble is a bijection whose high bits each depend on all bits of x.
func Scramble(x uint32) uint32 {
	x = (x ^ x>>16) * firstMultiplier
	return (x ^ x>>15) * secondMultiplier
}

// A Mask chooses elements of a matrix by their column and by a key for each row.
type Mask struct {
	First     uint32 // what column 0 adds to a row's key
	Threshold int32
	Scale     float64 // of the elements that it keeps
}

// Keeps reports whether the mask keeps a column of the row that has this key.
func (m Mask) Keeps(key uint32, column int) bool {
	return int32(Scramble(key+m.First+uint32(column)*UnitStep)) > m.Threshold
}

// laneSteps has, for float32 and for float64, what each 32 bits of a line add to the counter of its first element.
// The halves of a float64 get the same counter, and so the same mask.
var laneSteps = func() (steps [2][LineBytes / 4]uint32) {
	for i := range steps[0] {
		steps[0][i] = uint32(i) * UnitStep
		steps[1][i] = uint32(i/2) * UnitStep
	}
	return steps
}()

// Drop multiplies the elements that a mask keeps by its scale, and the others by zero. There is a key for each row.
func (u *Unit[T]) Drop(x Matrix[T], cols int, keys []uint32, mask Mask) {
	if u.asm == nil {
		drop(x, cols, keys, mask)
		return
	}
	args := &u.drop
	*args = dropArgs{
		keys:        &keys[0],
		laneSteps:   &laneSteps[sizeOf[T]()/8][0],
		rows:        len(keys),
		bytes:       cols * sizeOf[T](),
		scale:       mask.Scale,
		first:       mask.First,
		vectorStep:  uint32(u.asm.lanes) * UnitStep,
		threshold:   mask.Threshold,
		multiplier1: firstMultiplier,
		multiplier2: secondMultiplier,
	}
	args.x, args.xRow = x.checked(len(keys), cols)
	run(u.recording, u.asm.drop, args)
}

// Scale multiplies the elements of a matrix by a factor.
func (u *Unit[T]) Scale(x Matrix[T], rows, cols int, factor float64) {
	if u.asm == nil {
		scale(x, rows, cols, T(factor))
		return
	}
	args := u.setRows(x, x, rows, cols)
	args.scale = factor
	run(u.recording, u.asm.scale, args)
}

func drop[T Float](x Matrix[T], cols int, keys []uint32, mask Mask) {
	for i, key := range keys {
		row := x.Row(i, cols)
		for j := range row {
			if mask.Keeps(key, j) {
				row[j] *= T(mask.Scale)
			} else {
				row[j] *= 0 // which keeps a NaN, so that the loss shows it
			}
		}
	}
}

func scale[T Float](x Matrix[T], rows, cols int, factor T) {
	for i := range rows {
		row := x.Row(i, cols)
		for j := range row {
			row[j] *= factor
		}
	}
}
