package simd

import "unsafe"

// A ReplayCache is calls of kernels with their arguments worked out.
// For small matrices, working them out takes longer than the calls.
type ReplayCache struct{ calls []recorded }

// A recorded call has lost the type of its arguments, which saves the detour through a closure.
type recorded struct {
	kernel func(unsafe.Pointer)
	args   unsafe.Pointer
}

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
		call.kernel(call.args)
	}
}

func run[A any](cache *ReplayCache, kernel func(*A), args *A) {
	if cache != nil {
		record(cache, kernel, *args)
	}
	kernel(args)
}

func record[A any](cache *ReplayCache, kernel func(*A), args A) {
	untyped := *(*func(unsafe.Pointer))(unsafe.Pointer(&kernel))
	cache.calls = append(cache.calls, recorded{untyped, unsafe.Pointer(&args)})
}
