package collectives

import "github.com/convoy/convoy/internal/simd"

// A wire converts parts that cross between nodes to bfloat16, the upper half of
// a float32, and back. A nil wire leaves them as they are.
type wire[T simd.Float] struct {
	packed   []T
	unpacked [][]T // one for each sender, made when first needed
	longest  int
}

func newWire[T simd.Float](bf16 bool, senders, longest int) *wire[T] {
	if !bf16 {
		return nil
	}
	return &wire[T]{simd.Alloc[T](longest), make([][]T, senders), longest}
}

// length is the room that n elements take on the wire.
func (w *wire[T]) length(n int) int {
	if w == nil {
		return n
	}
	return 2 * n / sizeOf[T]()
}

func (w *wire[T]) encode(part []T) []T {
	if w == nil {
		return part
	}
	halves := simd.As[simd.BF16](w.packed)[:len(part)]
	for i, x := range part {
		halves[i] = simd.ToBF16(float32(x))
	}
	return w.packed[:w.length(len(part))]
}

// decode replaces each part by its n elements.
func (w *wire[T]) decode(parts [][]T, n int) {
	if w == nil {
		return
	}
	for i, part := range parts {
		if w.unpacked[i] == nil {
			w.unpacked[i] = simd.Alloc[T](w.longest)
		}
		parts[i] = w.unpacked[i][:n]
		for j, half := range simd.As[simd.BF16](part) {
			parts[i][j] = T(half.Float32())
		}
	}
}
