package kernels

import "github.com/convoy/convoy/internal/simd"

// BF16 are a CPU's options for products in bf16. The parameters are float32, and stay so.
type BF16 struct {
	// Layers are those whose three products take their factors in bf16. They are dense, and have no adapters.
	Layers []int
	// Copy, unless nil, has those layers' weights in bf16, in the same layout and with a line to spare. Updates keep
	// it so, and passes read it. Without it they round the weights as they read them, with the same result.
	Copy []simd.BF16
	// ReadsMasters has passes ignore the copy. That is quicker for a device that updates all the weights, since a
	// core that reads the copy takes it out of that device's cache.
	ReadsMasters bool
}
