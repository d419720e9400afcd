package cuda

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/convoy/convoy/internal/simd"
)

//go:embed source/*.cu
var sources embed.FS

func source(element simd.Element) string {
	var text strings.Builder
	text.WriteString(declarations(element))
	for _, name := range []string{"common", "rows", "product", "fused", "update", "table"} {
		content, _ := sources.ReadFile("source/" + name + ".cu") // it is embedded
		fmt.Fprintf(&text, "#line 1 \"%s.cu\"\n%s", name, content)
	}
	return text.String()
}

// A Program is the kernels, compiled for a GPU.
type Program struct {
	gpu   *GPU
	cubin []byte
}

// Compile returns the kernels for one precision, from the user's cache if they are there. Any goroutine may call it.
// They are machine code, not PTX, which a driver older than the compiler would refuse.
func (g *GPU) Compile(element simd.Element) (p *Program, err error) {
	defer Catch(&err)
	var major, minor int32
	checkWith(nvrtc.ErrorString, "asking NVRTC's version", nvrtc.Version(&major, &minor))
	text := source(element)
	folder, err := os.UserCacheDir()
	if err != nil {
		cubin, _ := compile(text, g.arch)
		return &Program{g, cubin}, nil
	}
	name := fmt.Sprintf("sm_%d-%d.%d-%.12x.cubin", g.arch, major, minor, sha256.Sum256([]byte(text)))
	path := filepath.Join(folder, "convoy", name)
	// A file ends with its checksum, so ranks may write it at once, and a torn one is compiled again.
	stored, _ := os.ReadFile(path)
	if cubin := stored[:max(0, len(stored)-sha256.Size)]; len(cubin) > 0 && bytes.Equal(stored, withChecksum(cubin)) {
		return &Program{g, cubin}, nil
	}
	cubin, _ := compile(text, g.arch)
	if os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = os.WriteFile(path, withChecksum(cubin), 0o600) // without it, the next run compiles too
	}
	return &Program{g, cubin}, nil
}

func withChecksum(content []byte) []byte {
	sum := sha256.Sum256(content)
	return append(content[:len(content):len(content)], sum[:]...)
}

func compile(text string, arch int, more ...string) (cubin []byte, log string) {
	ok := func(what string, s status) { checkWith(nvrtc.ErrorString, what, s) }
	var program handle
	ok("starting NVRTC", nvrtc.Create(&program, text, "convoy.cu", 0, nil, nil))
	defer func() { ok("stopping NVRTC", nvrtc.Destroy(&program)) }()
	fetch := func(size func(handle, *uint64) status, get func(handle, *byte) status) []byte {
		var n uint64
		ok("asking for NVRTC's output", size(program, &n))
		content := make([]byte, n+1)
		ok("taking NVRTC's output", get(program, &content[0]))
		return content[:n]
	}
	var options []*byte
	var pins runtime.Pinner
	defer pins.Unpin()
	for _, option := range append(more, "--std=c++17", fmt.Sprint("--gpu-architecture=sm_", arch)) {
		options = append(options, &[]byte(option + "\x00")[0])
		pins.Pin(options[len(options)-1])
	}
	compiled := nvrtc.Compile(program, int32(len(options)), &options[0])
	log = unix.ByteSliceToString(fetch(nvrtc.LogSize, nvrtc.Log))
	if compiled != 0 {
		panic(&Error{what: fmt.Sprint("compiling the kernels for sm_", arch), cause: nvrtc.ErrorString(compiled) + "\n" + log})
	}
	return fetch(nvrtc.CubinSize, nvrtc.Cubin), log
}
