//go:build !linux

package simd

func adviseHugePages([]byte) {}
