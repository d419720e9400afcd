package spin

// relax tells the core that this is a spin loop.
func relax()

// Prefetch starts to fetch the two cache lines from an address on.
//
//go:noescape
func Prefetch(address *byte)
