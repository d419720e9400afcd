package spin

// relax tells the core that this is a spin loop.
func relax()
