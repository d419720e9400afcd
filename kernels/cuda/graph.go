package cuda

// A replay is a kind of graph. A staging buffer's addresses are part of one, so each staging buffer has its own.
type replay struct {
	rows   int32
	learns bool
}

// replay queues the current step as one graph, if it can.
// The first step of a kind runs directly, so that cuBLAS has set itself up before any capture.
func (d *Device[T]) replay(learns bool) {
	const mostKinds = 16 // batches of tokens have many sizes
	kind, replays := replay{d.Rows, learns}, d.staging.replays
	graph, seen := replays[kind]
	if seen && graph == 0 {
		graph = d.capture(learns)
	}
	if seen || len(replays) < mostKinds {
		replays[kind] = graph
	}
	if graph == 0 {
		d.train(learns)
		return
	}
	check("launching a graph", driver.Replay(graph, d.compute))
}

// capture returns 0 if there is no memory for a graph.
func (d *Device[T]) capture(learns bool) (replay handle) {
	var graph handle
	check("starting a graph", driver.BeginCapture(d.compute, captureThread))
	d.train(learns)
	check("ending a graph", driver.EndCapture(d.compute, &graph))
	prepared := driver.Instantiate(&replay, graph, 0)
	check("dropping a graph", driver.DestroyGraph(graph))
	if prepared == outOfMemory {
		return 0
	}
	check("preparing a graph", prepared)
	d.own(func() status { return driver.DestroyReplay(replay) })
	return replay
}
