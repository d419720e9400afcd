package cuda

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// ErrNoGPU is the cause when a machine simply has none, as against one that is broken.
var ErrNoGPU = errors.New("there is no GPU")

// A GPU is one that this process may use.
type GPU struct {
	Name    string
	Ordinal int
	Bus     string   // its PCI address
	UUID    [16]byte // tells apart MIG instances, which share an address
	// Distrust is why the GPU gets only the plain kernels, if faster ones have failed a trial.
	Distrust string

	hardware
	id     int32
	driver int32 // the version of CUDA that it is for
	major  int   // the newest CUDA that suits both it and the driver
}

func (g *GPU) String() string { return fmt.Sprintf("GPU %d, %s, sm_%d", g.Ordinal, g.Name, g.arch) }

var loadDriver = sync.OnceValue(func() error {
	handle, err := open("libcuda.so.1", "")
	if err != nil {
		return err
	}
	return bind(&driver, handle)
})

// Find returns the visible GPU whose turn it is for the given user of them, counted from 0.
func Find(user int) (gpu *GPU, err error) {
	defer Catch(&err)
	files, _ := filepath.Glob("/dev/nvidia[0-9]*")
	visible, limited := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	switch err := loadDriver(); {
	case limited && visible == "":
		return nil, fmt.Errorf("%w: CUDA_VISIBLE_DEVICES is empty", ErrNoGPU)
	case errors.Is(err, errNotFound) && len(files) == 0:
		return nil, fmt.Errorf("%w: NVIDIA's driver, %w", ErrNoGPU, err)
	case err != nil:
		return nil, fmt.Errorf("NVIDIA's driver: %w", err)
	}
	var count, version int32
	started := driver.Init(0)
	if started != noDevice && started != stubLibrary && (started != unknown || len(files) > 0) {
		check("starting the driver", started)
		check("counting GPUs", driver.DeviceCount(&count))
	}
	if count == 0 {
		return nil, fmt.Errorf("%w: NVIDIA's driver sees none", ErrNoGPU)
	}
	check("asking the driver's version", driver.Version(&version))
	if version/1000 < oldestMajor {
		return nil, fmt.Errorf("NVIDIA's driver is for CUDA %d, and convoy needs %d or later",
			version/1000, oldestMajor)
	}
	gpu = &GPU{Ordinal: user % int(count), driver: version, major: int(version / 1000)}
	check("choosing a GPU", driver.Device(&gpu.id, int32(gpu.Ordinal)))
	name := make([]byte, 256)
	check("asking a GPU's name", driver.DeviceName(&name[0], int32(len(name)), gpu.id))
	gpu.Name = unix.ByteSliceToString(name)
	check("asking a GPU's address", driver.Bus(&name[0], int32(len(name)), gpu.id))
	gpu.Bus = unix.ByteSliceToString(name)
	check("asking a GPU's UUID", driver.UUID(&gpu.UUID, gpu.id))
	gpu.hardware = hardware{
		arch:        10*gpu.attribute(capabilityMajor) + gpu.attribute(capabilityMinor),
		processors:  gpu.attribute(multiprocessors),
		sharedLimit: gpu.attribute(sharedForABlock),
		cooperative: gpu.attribute(launchesTogether) != 0,
	}
	if gpu.arch < 75 {
		gpu.major = 12 // later libraries have dropped it
	}
	return gpu, nvrtcLibrary.load(&nvrtc, gpu.major)
}

// Open enters the GPU's context, which then outlasts the devices that the goroutine makes. It panics with an [Error].
func (g *GPU) Open() (leave func()) {
	c := &context{gpu: g}
	c.enter()
	return c.abandon
}

// Memory returns the GPU's free and total bytes, to a goroutine that has it open.
func (g *GPU) Memory() (free, total int) {
	var bytes [2]uint64
	check("asking for free memory", driver.MemoryInfo(&bytes[0], &bytes[1]))
	return int(bytes[0]), int(bytes[1])
}

func (g *GPU) attribute(which int32) int {
	var value int32
	check("asking about a GPU", driver.Attribute(&value, which, g.id))
	return int(value)
}
