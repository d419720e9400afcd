package cuda

import "fmt"

// An NCCLGroup names the workers that are to meet through NCCL.
type NCCLGroup struct{ Words [16]uint64 }

func checkNCCL(what string, s status) { checkWith(nccl.ErrorString, what, s) }

// LoadNCCL finds the library.
func LoadNCCL() error {
	library, err := open("libnccl.so.2", "")
	if err != nil {
		return fmt.Errorf("NCCL: %w; load its module, or install nvidia-nccl-cu13 with pip", err)
	}
	return bind(&nccl, library)
}

// NewNCCLGroup is called by one worker, which passes the result to the others.
func NewNCCLGroup() (group NCCLGroup, err error) {
	defer Catch(&err)
	checkNCCL("starting NCCL", nccl.NewGroup(&group))
	return group, nil
}

// JoinNCCL is called by all of a group's workers, each on a GPU of its own.
// NCCL blocks while it connects, so that happens on another thread, and the wait for it has the usual deadline.
func (e *Exchange) JoinNCCL(group NCCLGroup, own, count int) error {
	done := make(chan error, 1)
	go func() { done <- e.joinNCCL(group, own, count) }()
	e.wait(func() bool { return len(done) > 0 })
	if err := <-done; err != nil {
		return err
	}
	e.own(func() status { return nccl.Leave(e.communicator) })
	e.finish(e.compute)
	return nil
}

func (e *Exchange) joinNCCL(group NCCLGroup, own, count int) (err error) {
	defer Catch(&err)
	defer e.gpu.Open()()
	checkNCCL("joining NCCL's workers", nccl.Join(&e.communicator, int32(count), group, int32(own)))
	e.allreduce(ncclFloat32, e.compute) // the first call makes the connections
	return nil
}

func (e *Exchange) allreduce(element int32, stream handle) {
	summed := nccl.Allreduce(handle(e.sum), handle(e.sum), uint64(e.elements), element, ncclSum, e.communicator, stream)
	checkNCCL("summing with NCCL", summed)
}

// Allreduce queues the sum of all workers' gradients. A worker that has no samples adds nothing.
func (d *Device[T]) Allreduce(e *Exchange, hasSamples bool) {
	d.flush()
	d.Peers = e.peers
	if hasSamples {
		d.launchOver("densify", e.elements/4)
	} else {
		check("clearing", driver.Fill(e.sum, 0, uint64(e.elements*d.size), d.compute))
	}
	element := int32(ncclFloat32)
	if d.size == 8 {
		element = ncclFloat64
	}
	e.allreduce(element, d.compute)
}
