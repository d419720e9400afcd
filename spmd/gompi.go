package spmd

import (
	"sync"

	gompi "github.com/sbromberger/gompi"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

var gompiWorld = sync.OnceValue(func() *gompi.Communicator { return gompi.NewCommunicator(nil) })

// PlainAllreduce sums src over all ranks into dst, a different slice, with
// MPI_Allreduce through gompi. It is the baseline that convoy's own aggregation
// is measured against. It is collective over the team that [Run] made. It starts with a
// barrier, since a rank inside MPI_Allreduce serves no messages and no remote calls.
func PlainAllreduce[T float32 | float64](world *Team, dst, src []T) {
	if world.Size() != world.job.size {
		panic("spmd: PlainAllreduce needs the team of all ranks")
	}
	world.mpi()
	if len(dst) < len(src) || call.Overlap(dst, src) {
		panic("spmd: PlainAllreduce needs a dst that is as long as src, and apart from it")
	}
	world.link.Meet(call.Of[T](call.PlainAllreduce, len(src), 0))
	world.job.block("PlainAllreduce", nobody, func() {
		const piece = mpi.MaxBytes / 8
		for lo := 0; lo < len(src); lo += piece {
			to, from := dst[lo:min(lo+piece, len(src))], src[lo:]
			// gompi's only error is for an operation that the type lacks.
			if simd.Line[T]() == simd.Line[float32]() {
				_ = gompiWorld().AllreduceFloat32s(simd.As[float32](to), simd.As[float32](from), gompi.OpSum, 0)
			} else {
				_ = gompiWorld().AllreduceFloat64s(simd.As[float64](to), simd.As[float64](from), gompi.OpSum, 0)
			}
		}
	})
}
