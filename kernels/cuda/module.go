package cuda

import (
	"embed"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"unsafe"
)

//go:embed source/*.cu
var sources embed.FS

// A module is kernels that are compiled together.
type module struct {
	suffix      string // tells its kernels from those of the same name in other modules
	source      string
	sharedBytes int // that each of its kernels gets
}

// commonFiles start every module. The patterns take the formulas of the registries' entries.
var commonFiles = []string{
	"hardware", "common", "curve*", "error*", "rule*", "dropout", "activation", "loss", "optimiser", "order",
}

// newModule puts the declarations and the files that all modules use around its own.
func (p *plan) newModule(suffix, own string, sharedBytes int, files ...string) module {
	var text strings.Builder
	thaws := slices.ContainsFunc(p.learning, func(l layer) bool { return l.Start > 0 })
	features := constants{"THAWS": int(truth(thaws)), "DROPS": int(truth(p.dropout > 0))}
	text.WriteString(declarations(p.size, p.storedSize) + features.String() + own)
	for _, pattern := range slices.Concat(commonFiles, files) {
		names, _ := fs.Glob(sources, "source/"+pattern+".cu") // only a malformed pattern fails
		for _, name := range names {
			content, _ := sources.ReadFile(name) // it is embedded
			fmt.Fprintf(&text, "#line 1 \"%s\"\n%s", path.Base(name), content)
		}
	}
	return module{suffix, text.String(), sharedBytes}
}

var kernelHead = regexp.MustCompile(`(?m)^\w*KERNEL\((\w+)\)`)

func (m *module) kernelNames() (names []string) {
	for _, match := range kernelHead.FindAllStringSubmatch(m.source, -1) {
		names = append(names, match[1])
	}
	return names
}

func (p *plan) commonModule() module {
	return p.newModule("", "", blockThreads*4*p.size, "rows", "update", "exchange")
}

// modules returns those that the plan needs.
func (p *plan) modules() []module {
	all := []module{p.commonModule()}
	if p.net.EmbeddingBag != nil {
		all = append(all, p.newModule("", "", 4*blockWarps*(digits+1), "sort", "bags", "table"))
	}
	if p.persistent != nil {
		all = append(all, p.persistent.module)
	}
	var seen []tile
	for _, chosen := range slices.Concat(p.products, p.adapterProducts) {
		for _, t := range []tile{chosen.forward, chosen.backward, chosen.gradient} {
			if t.isOwn() && !slices.Contains(seen, t) {
				seen = append(seen, t)
				all = append(all, p.productModule(t))
			}
		}
	}
	return all
}

// A kernel is a loaded function.
type kernel struct {
	function    handle
	sharedBytes uint32
}

// load compiles the modules, and returns their kernels by name and suffix.
func (c *context) load(modules []module, busy func(func() error) error) map[string]kernel {
	var images [][]byte
	err := busy(func() (err error) {
		images, err = c.gpu.compileAll(modules)
		return err
	})
	if err != nil {
		panic(err)
	}
	found := map[string]kernel{}
	for i, m := range modules {
		var loaded handle
		check("loading the kernels", driver.LoadModule(&loaded, &images[i][0]))
		c.own(func() status { return driver.UnloadModule(loaded) })
		for _, name := range m.kernelNames() {
			k := kernel{sharedBytes: uint32(m.sharedBytes)}
			check("finding the kernel "+name, driver.Function(&k.function, loaded, name))
			allowed := driver.SetFunction(k.function, mostSharedBytes, int32(m.sharedBytes))
			check("giving "+name+" its shared memory", allowed)
			found[name+m.suffix] = k
		}
	}
	return found
}

// launch queues a kernel, with the plan's argument as it is now.
func (p *plan) launch(name string, x, y int) { p.launchBlocksOf(blockThreads, name, x, y) }

func (p *plan) launchBlocksOf(threads int, name string, x, y int) {
	k := p.kernels[name]
	parameter := unsafe.Pointer(&p.argument)
	launched := driver.Launch(k.function, uint32(x), uint32(y), 1, uint32(threads), 1, 1,
		k.sharedBytes, p.stream, &parameter, nil)
	check("launching "+name, launched)
}

// launchOver queues a kernel that deals n tasks among its threads.
func (p *plan) launchOver(name string, n int) { p.launch(name, p.blocksFor(n), 1) }

func (p *plan) blocksFor(n int) int {
	return max(1, min(ceil(n, blockThreads), 24*p.hardware.processors))
}
