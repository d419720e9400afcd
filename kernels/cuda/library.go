package cuda

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"

	"github.com/ebitengine/purego"
)

// oldestMajor is the first version of CUDA that has all the calls used here.
const oldestMajor = 12

// A library is a shared object, and any that it opens by name and so must be loaded before it.
type library struct {
	name, companion string
	pip             string // the package that has it
}

var (
	nvrtcLibrary  = library{"libnvrtc.so", "libnvrtc-builtins.so.*", "nvidia-cuda-nvrtc"}
	cublasLibrary = library{"libcublasLt.so", "", "nvidia-cublas"}
)

// folders lists where a toolkit, conda and pip put libraries. An empty name is the loader's own path.
func folders() (all []string) {
	add := func(prefix string, patterns ...string) {
		for i := 0; i < len(patterns) && prefix != ""; i++ {
			matches, _ := filepath.Glob(filepath.Join(prefix, patterns[i])) // only a malformed pattern fails
			all = append(all, matches...)
		}
	}
	add(os.Getenv("CUDA_HOME"), "lib64", "lib")
	add(os.Getenv("CUDA_PATH"), "lib64", "lib")
	all = append(all, "")
	add("/usr/local", "cuda/lib64", "cuda-*/lib64")
	prefixes := []string{os.Getenv("CONDA_PREFIX"), os.Getenv("VIRTUAL_ENV")}
	if python, err := exec.LookPath("python3"); err == nil {
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(python)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	for _, prefix := range append(prefixes, "/usr/local") {
		add(prefix, "lib", "lib/python3*/*-packages/nvidia/*/lib")
	}
	return all
}

var errNotFound = errors.New("is not installed")

// open loads the first file of this name in the folders.
func open(name, companion string) (uintptr, error) {
	runtime.LockOSThread() // the loader keeps its last error for each thread
	defer runtime.UnlockOSThread()
	for _, folder := range folders() {
		path := filepath.Join(folder, name)
		if _, err := os.Stat(path); err != nil && folder != "" {
			continue
		}
		if folder != "" && companion != "" {
			companions, _ := filepath.Glob(filepath.Join(folder, companion))
			for _, path := range companions {
				_, _ = purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL) // the library says so if it lacks one
			}
		}
		if handle, err := purego.Dlopen(path, purego.RTLD_NOW); err == nil || folder != "" ||
			!strings.HasPrefix(err.Error(), name+": cannot open") {
			return handle, err
		}
	}
	return 0, fmt.Errorf("%s %w", name, errNotFound)
}

// load fills api from the newest version of the library, up to that of CUDA newest.
func (l library) load(api any, newest int) error {
	for major := newest; major >= oldestMajor; major-- {
		handle, err := open(fmt.Sprintf("%s.%d", l.name, major), l.companion)
		if err == nil {
			return bind(api, handle)
		} else if !errors.Is(err, errNotFound) {
			return err
		}
	}
	pip := l.pip
	if newest == 12 {
		pip += "-cu12"
	}
	return fmt.Errorf("%s.%d is missing: load a CUDA %[2]d toolkit, set CUDA_HOME to one, or install %s with pip",
		l.name, newest, pip)
}

// binding remembers the library that each struct is bound to, since other goroutines may be calling its functions.
var binding = struct {
	sync.Mutex
	libraries map[any]uintptr
}{libraries: map[any]uintptr{}}

// bind sets each field of a struct to the function that its tag names. Where
// the tag names several, they are the newest version of it and then older ones.
func bind(api any, handle uintptr) error {
	binding.Lock()
	defer binding.Unlock()
	if binding.libraries[api] == handle {
		return nil
	}
	for field, value := range reflect.ValueOf(api).Elem().Fields() {
		var symbol uintptr
		var err error
		for name := range strings.FieldsSeq(field.Tag.Get("c")) {
			if symbol, err = purego.Dlsym(handle, name); err == nil {
				break
			}
		}
		if err != nil {
			return err
		}
		purego.RegisterFunc(value.Addr().Interface(), symbol)
	}
	binding.libraries[api] = handle
	return nil
}
