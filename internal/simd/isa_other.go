//go:build !amd64 || purego

package simd

// Available lists the instruction sets that this machine and build have, fastest first.
func Available() []ISA { return []ISA{Portable} }

func tableFor(ISA, int) *table { return nil }

var bf16Table *table

// HasBF16 reports whether this machine and build have AVX-512 BF16.
func HasBF16() bool { return false }

func madeByAMD() bool { return false }

// FlushDenormals does nothing without assembly.
func FlushDenormals() (mode uint32) { return 0 }

// RestoreMode undoes [FlushDenormals].
func RestoreMode(uint32) {}

// Copy is copy.
func Copy(dst, src []byte) int { return copy(dst, src) }
