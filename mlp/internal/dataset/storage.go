package dataset

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// Limits of size.
const (
	MaxRows    = 1<<31 - 1
	MaxColumns = 1 << 19
	MaxBytes   = 1 << 44 // of one table in memory, or mapped
)

// A loader is one process's part in loading.
type loader struct {
	Group
	Source
	budget   int            // bytes that may still be held in memory
	schema   *schema.Schema // that the files are read for, once there is one
	sparse   *bool          // whether LIBSVM rows stay lists, if that is settled
	scores   []string       // the column of a chess file, if the user named it
	everyRow bool           // the rows are to be predicted, so none is left out
	copied   copying        // the columns whose text is wanted
	mappings [][]byte
	files    []*os.File
	notes    []string
	warnings []string
}

func (l *loader) notef(format string, args ...any) {
	l.notes = append(l.notes, fmt.Sprintf(format, args...))
}

func (l *loader) warnf(format string, args ...any) {
	l.warnings = append(l.warnings, fmt.Sprintf(format, args...))
}

// element is the type for numbers that have no type of their own.
func (l *loader) element() simd.Element {
	if l.Float64 {
		return simd.Float64
	}
	return simd.Float32
}

// newTable returns a zeroed table that all of the group map. It is in memory
// if it fits the budget, and otherwise in a temporary file that pages in and out.
func (l *loader) newTable(name string, element simd.Element, rows, columns int) (simd.Table, error) {
	if rows > MaxRows || columns > MaxColumns || rows*columns*element.Size() > MaxBytes {
		return simd.Table{}, fmt.Errorf("%s: %d rows of %d columns are past the limits of %d rows, %d columns and %s",
			name, rows, columns, MaxRows, MaxColumns, humanize.IBytes(MaxBytes))
	}
	table, err := l.newArray(name, element, rows*columns)
	return simd.Table{Bytes: table.Bytes, Element: element, Rows: rows, Columns: columns, Stride: columns}, err
}

// newArray is newTable for one column of any length.
func (l *loader) newArray(name string, element simd.Element, n int) (simd.Table, error) {
	size := max(n*element.Size(), 1)
	fits := size <= l.budget
	if fits {
		l.budget -= size
	}
	descriptor, flags := -1, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS
	if !fits || l.Size() > 1 {
		file, err := l.reserve(size, fits)
		if err != nil {
			return simd.Table{}, fmt.Errorf("%s: %w", name, err)
		}
		descriptor, flags = int(file.Fd()), unix.MAP_SHARED
	}
	mapping, err := unix.Mmap(descriptor, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return simd.Table{}, fmt.Errorf("%s: mapping %s: %w", name, humanize.IBytes(uint64(size)), err)
	}
	if fits {
		_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE) // only a hint
	}
	l.mappings = append(l.mappings, mapping)
	return simd.Table{Bytes: mapping, Element: element, Rows: n, Columns: 1, Stride: 1}, nil
}

// reserve returns a shared file with its space claimed, so that using it cannot fault.
func (l *loader) reserve(size int, inMemory bool) (*os.File, error) {
	disk, onDisk := diskFolder()
	if !inMemory && !onDisk {
		return nil, errNoDisk
	}
	folder := func() string {
		if free, _ := memory.FreeIn(memory.SharedFolder()); inMemory && 2*size < free {
			return memory.SharedFolder()
		}
		return disk
	}
	file, err := l.sharedFile(folder)
	if err != nil {
		return nil, err
	}
	if !inMemory {
		l.notef("%s of data do not fit in memory, and are mapped from a file in %s",
			humanize.IBytes(uint64(size)), disk)
	}
	return file, do(l, 1, func(int, *worker) error {
		var err error
		place := filepath.Dir(file.Name())
		if free, known := memory.FreeIn(place); known && free < size {
			err = unix.ENOSPC
		}
		for tries := 0; (err == nil && tries == 0) || errors.Is(err, unix.EINTR); tries++ {
			err = unix.Fallocate(int(file.Fd()), 0, 0, int64(size))
		}
		if errors.Is(err, unix.EOPNOTSUPP) {
			err = file.Truncate(int64(size))
		}
		if err != nil {
			return fmt.Errorf("reserving %s in %s (%s): %w", humanize.IBytes(uint64(size)), place, remedy(place), err)
		}
		return nil
	})
}

var errNoDisk = errors.New("the data does not fit in memory, and the temporary folder is in memory too; " +
	"set TMPDIR to a folder on a disk")

// otherTemporaryFolders are tried when TMPDIR is in memory.
var otherTemporaryFolders = []string{"/var/tmp", "."}

// diskFolder returns a folder for temporary files, and whether it is on a disk. A file in a tmpfs takes memory.
func diskFolder() (folder string, onDisk bool) {
	if !isInMemory(os.TempDir()) {
		return os.TempDir(), true
	}
	for _, other := range otherTemporaryFolders {
		if !isInMemory(other) && unix.Access(other, unix.W_OK) == nil {
			return other, true
		}
	}
	return os.TempDir(), false
}

func isInMemory(folder string) bool {
	var system unix.Statfs_t
	if unix.Statfs(folder, &system) != nil {
		return false
	}
	return system.Type == unix.TMPFS_MAGIC || system.Type == unix.RAMFS_MAGIC
}

func remedy(folder string) string {
	if filepath.Clean(folder) == filepath.Clean(memory.SharedFolder()) {
		return "ranks share memory through this folder, so it must be writable and have room"
	}
	return "set TMPDIR to use another folder"
}

// sharedFile returns an empty file that all of the group have open. It has no name, so it cannot be left behind.
func (l *loader) sharedFile(folder func() string) (*os.File, error) {
	var file *os.File
	names, err := each(l, 1, func(int, *worker) (name string, err error) {
		place := folder()
		if file, err = os.CreateTemp(place, "convoy-"); err != nil {
			return "", fmt.Errorf("%w (%s)", err, remedy(place))
		}
		return file.Name(), nil
	})
	if err != nil {
		return nil, err
	}
	err = do(l, l.Size(), func(int, *worker) (err error) {
		if file == nil {
			file, err = os.OpenFile(names[0], os.O_RDWR, 0)
		}
		return err
	})
	if l.Rank() == 0 {
		err = errors.Join(err, os.Remove(names[0]))
	}
	l.files = append(l.files, file)
	return file, err
}

// closeFiles leaves the mappings valid. Nothing written to the files is wanted afterwards.
func (l *loader) closeFiles() {
	for _, file := range l.files {
		_ = file.Close()
	}
	l.files = nil
}

func (l *loader) close() {
	l.closeFiles()
	for _, mapping := range l.mappings {
		_ = unix.Munmap(mapping) // fails only for a range that is not mapped
	}
	l.mappings = nil
}

// restart forgets all that has been read.
func (l *loader) restart() {
	l.close()
	l.budget = l.Memory
	l.notes = nil
	l.warnings = nil
}
