package memory

import (
	"os"
	"testing"
	"unsafe"

	"github.com/convoy/convoy/internal/simd"
)

func TestASecondMappingSharesItsContentAndSuitsHugePages(t *testing.T) {
	const size = 3*simd.HugePage + 100
	file, err := os.CreateTemp(SharedFolder(), "convoy-")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()
	if err := file.Truncate(size); err != nil {
		t.Fatal(err)
	}
	whole, err := Map(int(file.Fd()), size)
	if err != nil {
		t.Fatal(err)
	}
	defer Unmap(whole)
	offset := 5 * os.Getpagesize()
	view, err := Remap(whole[offset:])
	if err != nil {
		t.Fatal(err)
	}
	defer Unmap(view)
	if got := int(uintptr(unsafe.Pointer(&view[0])) % simd.HugePage); got != offset {
		t.Errorf("the view starts %d bytes into a huge page, and its file %d", got, offset)
	}

	whole[simd.HugePage+7] = 1
	MakeHuge(view)
	view[len(view)-1] = 2
	if view[simd.HugePage+7-offset] != 1 || whole[size-1] != 2 || whole[simd.HugePage] != 0 {
		t.Error("the mappings differ, or their content has changed")
	}
}
