package budget

import "github.com/convoy/convoy/mlp/internal/ranks"

// Fits reports whether all ranks could take their shares of a batch whole, within the memory's share.
// A size at which an allocation was refused does not fit, until the step at which it is due another try.
func (m *Manager[T]) Fits(samples, step int) bool {
	type need struct {
		bytes int
		gpu   [16]byte
	}
	capacity := m.Shares.CapacityAt(samples)
	own := need{bytes: m.Device.Bytes(capacity, capacity)}
	if gpu := m.Device.GPU; gpu != nil {
		own.gpu = gpu.UUID
	}
	bytes := 0
	for _, other := range ranks.Gather(m.Team.Node(), own) {
		if other.gpu == own.gpu {
			bytes += other.bytes
		}
	}
	wasRefused := step < m.retryAt && capacity > m.Device.Capacity
	return ranks.All(m.Team, bytes <= m.room && !wasRefused)
}
