package simd

// A ReplayCache is calls of kernels with their arguments worked out.
// For small matrices, working them out takes longer than the calls.
type ReplayCache struct{ calls []func() }

// Replay does what work does, which is only products without Sparse or Ahead, activations and dropout,
// always on the same memory. It calls work the first time, and after that repeats its kernels.
func (u *Unit[T]) Replay(cache *ReplayCache, work func()) {
	if cache.calls == nil {
		u.recording = cache
		work()
		u.recording = nil
		return
	}
	for _, call := range cache.calls {
		call()
	}
}

func run[A any](cache *ReplayCache, kernel func(*A), args *A) {
	if cache != nil {
		record(cache, kernel, *args)
	}
	kernel(args)
}

func record[A any](cache *ReplayCache, kernel func(*A), args A) {
	cache.calls = append(cache.calls, func() { kernel(&args) })
}
