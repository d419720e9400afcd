package cuda

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// A target is what NVRTC compiles for.
type target struct {
	arch int
	// portable asks for PTX, which the driver compiles further. It is for a GPU that NVRTC does not know.
	// Other GPUs get machine code, since a driver that is older than NVRTC refuses its PTX.
	portable bool
}

func (t target) String() string {
	if t.portable {
		return fmt.Sprint("compute_", t.arch)
	}
	return fmt.Sprint("sm_", t.arch)
}

func checkNVRTC(what string, s status) { checkWith(nvrtc.ErrorString, what, s) }

// targetFor returns the newest of NVRTC's architectures that the GPU runs.
func targetFor(arch int) target {
	var count int32
	checkNVRTC("asking for NVRTC's architectures", nvrtc.ArchCount(&count))
	known := make([]int32, count)
	checkNVRTC("asking for NVRTC's architectures", nvrtc.Archs(&known[0]))
	known = slices.DeleteFunc(known, func(other int32) bool { return int(other) > arch })
	if len(known) == 0 {
		return target{arch: arch} // and NVRTC says why not
	}
	newest := int(slices.Max(known))
	return target{newest, newest < arch}
}

func nvrtcVersion() string {
	var major, minor int32
	checkNVRTC("asking NVRTC's version", nvrtc.Version(&major, &minor))
	return fmt.Sprintf("%d.%d", major, minor)
}

// compileAll returns the modules' images, from the user's cache where they are there. Any goroutine may call it.
func (g *GPU) compileAll(modules []module) ([][]byte, error) {
	images := make([][]byte, len(modules))
	errs := make([]error, len(modules))
	var compilers sync.WaitGroup
	for i, m := range modules {
		compilers.Go(func() {
			defer Catch(&errs[i])
			to := targetFor(g.arch)
			file := cacheFile(fmt.Sprint(to, "-", nvrtcVersion()), fmt.Sprint(compilerOptions, m.source))
			images[i] = file.read()
			if images[i] == nil {
				images[i], _ = compile(m.source, to)
				file.write(images[i])
			}
		})
	}
	compilers.Wait()
	return images, cmp.Or(errs...)
}

// Compiles returns the error, if there is one, of compiling the kernels that every network needs.
func (g *GPU) Compiles() error {
	p := plan{size: 4, storedSize: 4}
	_, err := g.compileAll([]module{p.commonModule()})
	return err
}

// Denormals are flushed, as on the CPU. Division and roots in float32 may be two units in the last place out.
var compilerOptions = []string{"--std=c++17", "-default-device", "--ftz=true", "--prec-div=false", "--prec-sqrt=false"}

func compile(source string, to target, more ...string) (image []byte, log string) {
	var program handle
	checkNVRTC("starting NVRTC", nvrtc.Create(&program, source, "convoy.cu", 0, nil, nil))
	defer func() { checkNVRTC("stopping NVRTC", nvrtc.Destroy(&program)) }()
	fetch := func(size func(handle, *uint64) status, get func(handle, *byte) status) []byte {
		var n uint64
		checkNVRTC("asking for NVRTC's output", size(program, &n))
		content := make([]byte, n+1)
		checkNVRTC("taking NVRTC's output", get(program, &content[0]))
		return content[:n]
	}
	var options []*byte
	var pins runtime.Pinner
	defer pins.Unpin()
	for _, option := range slices.Concat(compilerOptions, more, []string{"--gpu-architecture=" + to.String()}) {
		options = append(options, &[]byte(option + "\x00")[0])
		pins.Pin(options[len(options)-1])
	}
	compiled := nvrtc.Compile(program, int32(len(options)), &options[0])
	log = unix.ByteSliceToString(fetch(nvrtc.LogSize, nvrtc.Log))
	if compiled != 0 {
		cause := nvrtc.ErrorString(compiled) + "\n" + log
		panic(&Error{what: fmt.Sprint("compiling the kernels for ", to), cause: cause})
	}
	if to.portable {
		return fetch(nvrtc.PTXSize, nvrtc.PTX), log
	}
	return fetch(nvrtc.CubinSize, nvrtc.Cubin), log
}
