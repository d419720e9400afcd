package spmd

import "slices"

// A Result is a [Future] that carries a value. The zero Result is ready, with the zero value.
type Result[T any] struct {
	future Future
	value  *T
}

// ResultOf returns a result that is ready.
func ResultOf[T any](value T) Result[T] { return Result[T]{value: &value} }

// yields returns the operation's result, which outcome reads from it as it finishes.
func (op *operation) yields[T any](outcome func(*operation) T) Result[T] {
	value := new(T)
	op.future().whenDone(func() { *value = outcome(op) })
	return Result[T]{op.future(), value}
}

func (r Result[T]) get() (value T) {
	if r.value != nil {
		value = *r.value
	}
	return value
}

// Future returns the result without its value, as for a [Promise].
func (r Result[T]) Future() Future { return r.future }

// Ready advances the operation, and reports whether the value is there.
func (r Result[T]) Ready() bool { return r.future.Ready() }

// Wait returns the value when it is there.
func (r Result[T]) Wait() T {
	r.future.Wait()
	return r.get()
}

// Then calls next with the value, and returns what next does. If the value is there, next runs at once.
// Otherwise it is a callback, which runs as a registered function does: see [Team.Register].
func (r Result[T]) Then[U any](next func(T) U) Result[U] {
	return r.Chain(func(value T) Result[U] { return ResultOf(next(value)) })
}

// Chain is [Result.Then] for a step that starts another operation. Its result is that operation's.
func (r Result[T]) Chain[U any](next func(T) Result[U]) Result[U] {
	op := newFollower("Then", r.future)
	if op == nil {
		return next(r.get())
	}
	var inner Result[U]
	result := op.yields(func(*operation) U { return inner.get() })
	op.onCalls = true
	op.pending++
	run := func() {
		inner = next(r.get())
		op.after(inner.future)
		op.resolve()
	}
	r.future.whenDone(func() { op.job.callbacks.push(callback{run: run}) })
	return result
}

func futuresOf[T any](results []Result[T]) []Future {
	futures := make([]Future, len(results))
	for i, r := range results {
		futures[i] = r.future
	}
	return futures
}

// WhenAll returns the values of all the results, in their order. For results of different types, use a [Promise].
func WhenAll[T any](results ...Result[T]) Result[[]T] {
	values := make([]T, len(results))
	for i, r := range results {
		r.future.whenDone(func() { values[i] = r.get() })
	}
	all := Promise{futuresOf(results)}
	return Result[[]T]{all.Future(), &values}
}

// WhenAny returns the index of the first of the results to be ready. It needs at least one.
func WhenAny[T any](results ...Result[T]) Result[int] {
	if len(results) == 0 {
		panic("spmd: WhenAny of no results would never be ready")
	}
	futures := futuresOf(results)
	first := slices.IndexFunc(futures, Future.done)
	if first >= 0 {
		return ResultOf(first)
	}
	op := newFollower("WhenAny", futures...)
	op.pending++
	for i, f := range futures {
		op.onCalls = op.onCalls || f.op.onCalls
		f.whenDone(func() {
			if first < 0 {
				first = i
				op.resolve()
			}
		})
	}
	return Result[int]{op.future(), &first}
}
