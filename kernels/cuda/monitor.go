package cuda

import (
	"sync"
	"time"
)

var loadNVML = sync.OnceValue(func() error {
	handle, err := open("libnvidia-ml.so.1", "")
	if err != nil {
		return err
	}
	return bind(&nvml, handle)
})

// Utilisation sums NVML's readings: the shares of time in which a kernel ran, and in which memory was read or written.
type Utilisation struct{ GPU, Memory, Readings float64 }

// Watch takes readings until the function that it returns is called. Without NVML there are none.
func (g *GPU) Watch() (stop func() Utilisation) {
	const interval = 200 * time.Millisecond // NVML averages over 1/6 s or more
	done, result := make(chan bool), make(chan Utilisation)
	go func() {
		var sums Utilisation
		defer func() { result <- sums }()
		if loadNVML() != nil || nvml.Init() != 0 {
			return
		}
		defer nvml.Shutdown()
		var device handle
		for found := nvml.Device(g.Bus, &device) == 0; found; {
			select {
			case <-done:
				return
			case <-time.After(interval):
			}
			if percent := new(rates); nvml.Rates(device, percent) == 0 {
				sums = Utilisation{
					sums.GPU + float64(percent.gpu)/100, sums.Memory + float64(percent.memory)/100, sums.Readings + 1,
				}
			}
		}
	}()
	return func() Utilisation {
		close(done)
		return <-result
	}
}
