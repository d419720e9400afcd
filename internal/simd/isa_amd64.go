//go:build !purego

package simd

import "golang.org/x/sys/cpu"

// Available lists the instruction sets that this machine and build have, fastest first.
func Available() []ISA {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasFMA || !x.HasBMI1 || !x.HasBMI2 || !x.HasPOPCNT:
		return []ISA{Portable}
	case x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512BW && x.HasAVX512VL:
		return []ISA{AVX512, AVX2, Portable}
	}
	return []ISA{AVX2, Portable}
}

var tables = map[ISA]map[int]*table{
	AVX512: {4: avx512f32(), 8: avx512f64()},
	AVX2:   {4: avx2f32(), 8: avx2f64()},
}

func tableFor(isa ISA, elementSize int) *table { return tables[isa][elementSize] }

var bf16Table = avx512bf16()

// HasBF16 reports whether this machine and build have AVX-512 BF16.
func HasBF16() bool { return Available()[0] == AVX512 && cpu.X86.HasAVX512BF16 }

func madeByAMD() bool { return vendor() == 'A'|'u'<<8|'t'<<16|'h'<<24 }

// vendor returns the first four letters of the name that CPUID gives.
func vendor() uint32

// FlushDenormals makes the current thread treat denormal numbers as zero, and
// returns the mode to give to [RestoreMode]. The goroutine must be locked to
// its thread in between. Adam's moments decay into denormals, which some CPUs
// handle many times slower than other numbers.
func FlushDenormals() (mode uint32) {
	const flushToZero, denormalsAreZero = 1 << 15, 1 << 6
	mode = currentMode()
	RestoreMode(mode | flushToZero | denormalsAreZero)
	return mode
}

func currentMode() uint32

// RestoreMode undoes [FlushDenormals].
func RestoreMode(mode uint32)

// Copy is copy for bytes that pass between cores, and do not overlap. REP MOVSB overwrites whole cache lines.
// Vector stores must first take each line from the core that read it last, which is up to four times slower
// between cores with separate L3 caches.
func Copy(dst, src []byte) int {
	n := min(len(dst), len(src))
	if n < 512 {
		return copy(dst, src)
	}
	moveString(&dst[0], &src[0], n)
	return n
}

//go:noescape
func moveString(dst, src *byte, n int)
