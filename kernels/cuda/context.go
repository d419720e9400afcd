package cuda

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"github.com/dustin/go-humanize"

	"github.com/convoy/convoy/internal/memory"
)

// A context owns a device's resources, on the thread that made it.
type context struct {
	gpu                   *GPU
	account               *memory.Account
	wait                  func(ready func() bool)
	compute, upload, side handle
	handover              handle // an event that orders the compute and side streams
	idle                  handle // an event for finish
	releases              []func() status
}

func (c *context) own(release func() status) { c.releases = append(c.releases, release) }

func (c *context) enter() {
	runtime.LockOSThread()
	c.own(func() status {
		runtime.UnlockOSThread()
		return 0
	})
	var primary handle
	check("opening "+c.gpu.String(), driver.RetainContext(&primary, c.gpu.id))
	c.own(func() status { return driver.ReleaseContext(c.gpu.id) })
	check("entering the context", driver.SetContext(primary))
}

func (c *context) open() {
	c.enter()
	for _, stream := range []*handle{&c.compute, &c.upload, &c.side} {
		check("making a stream", driver.CreateStream(stream, nonBlocking))
		c.own(func() status { return driver.DestroyStream(*stream) })
	}
	c.idle = c.newEvent(untimed)
	c.handover = c.newEvent(untimed)
}

// abandon releases everything after a failure, which each release would only report again.
func (c *context) abandon() {
	for _, release := range slices.Backward(c.releases) {
		release()
	}
	c.releases = nil
}

func (c *context) close() {
	defer c.abandon()
	for _, stream := range []handle{c.upload, c.compute, c.side} {
		c.finish(stream)
	}
	for n := len(c.releases); n > 0; n-- {
		release := c.releases[n-1]
		c.releases = c.releases[:n-1]
		check("releasing "+c.gpu.String(), release())
	}
}

func (c *context) newEvent(flags uint32) (event handle) {
	check("making an event", driver.CreateEvent(&event, flags))
	c.own(func() status { return driver.DestroyEvent(event) })
	return event
}

func (c *context) freeBytes() int {
	free, _ := c.gpu.Memory()
	return free
}

// tryAllocate returns memory that the compute stream will find zeroed, or 0 if there is no room.
func (c *context) tryAllocate(bytes int) (memory address) {
	s := driver.Allocate(&memory, uint64(bytes))
	if s == outOfMemory {
		return 0
	}
	check("allocating", s)
	c.account.Used += bytes
	c.own(func() status {
		c.account.Used -= bytes
		return driver.Free(memory)
	})
	check("clearing", driver.Fill(memory, 0, uint64(bytes), c.compute))
	return memory
}

func (c *context) allocate(what string, bytes int) address {
	memory := c.tryAllocate(bytes)
	if memory == 0 {
		panic(&Error{what: c.gpu.String(), exhausted: true, cause: fmt.Sprintf(
			"out of memory: %s need %s more, and %s is free; lower --hidden, or put fewer ranks on the GPU",
			what, humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(c.freeBytes())))})
	}
	return memory
}

// pin returns zeroed host memory that the GPU can reach while the host goes on.
func (c *context) pin[E any](n int) []E {
	bytes := n * sizeOf[E]()
	var memory *byte
	check("pinning "+humanize.IBytes(uint64(bytes)), driver.AllocatePinned(&memory, uint64(bytes), 0))
	c.own(func() status { return driver.FreePinned(memory) })
	block := unsafe.Slice((*E)(unsafe.Pointer(memory)), n)
	clear(block)
	return block
}

func record(event, stream handle) { check("recording an event", driver.Record(event, stream)) }

func follow(stream, event handle) { check("ordering streams", driver.StreamWait(stream, event, 0)) }

// await is where a kernel's fault comes to light. An event that was never recorded is ready.
func (c *context) await(event handle) {
	c.wait(func() bool {
		s := driver.Query(event)
		if s != notReady {
			check("running kernels", s)
		}
		return s == 0
	})
}

func (c *context) finish(stream handle) {
	record(c.idle, stream)
	c.await(c.idle)
}

func send(dst address, src []byte, stream handle) {
	check("copying to the GPU", driver.Upload(dst, &src[0], uint64(len(src)), stream))
}

func receive(dst []byte, src address, stream handle) {
	check("copying from the GPU", driver.Download(&dst[0], src, uint64(len(dst)), stream))
}

// sendNow copies any host memory, in pieces, so that a large table shows signs of life.
func (c *context) sendNow(dst address, src []byte) {
	for piece := range slices.Chunk(src, 64<<20) {
		send(dst, piece, c.compute)
		c.finish(c.compute)
		dst += address(len(piece))
	}
	runtime.KeepAlive(src)
}

func sizeOf[V any]() int { return int(unsafe.Sizeof(*new(V))) }
