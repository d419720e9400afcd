package frame

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
)

// Limits of size.
const (
	MaxRows    = 1<<31 - 1
	MaxColumns = 1 << 19
	MaxBytes   = 1 << 44 // of one table in memory, or mapped
)

// A Store is one process's part in the memory that a group loads into. It also gathers what the user is to be told.
type Store struct {
	Group
	Budget int // bytes that may still be held in memory
	// Arena, if it is set, has the tables of a group of one, whatever the budget.
	Arena *Arena
	// Dropped counts the rows that have been removed from frames.
	Dropped int
	// Notes say what was decided, and Warnings what may be wrong, a line each.
	Notes, Warnings []string

	memory   int // the budget at the start
	mappings [][]byte
	files    []*os.File
}

// NewStore returns a store that holds up to so many bytes in memory, and maps the rest from temporary files.
func NewStore(g Group, bytes int) *Store {
	return &Store{Group: g, Budget: bytes, memory: bytes}
}

// Notef adds a line to the notes.
func (s *Store) Notef(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

// Warnf adds a line to the warnings.
func (s *Store) Warnf(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// NewTable returns a zeroed table that all of the group map. It is in memory
// if it fits the budget, and otherwise in a temporary file that pages in and out.
func (s *Store) NewTable(name string, element simd.Element, rows, columns int) (simd.Table, error) {
	if rows > MaxRows || columns > MaxColumns || rows*columns*element.Size() > MaxBytes {
		return simd.Table{}, fmt.Errorf("%s: %d rows of %d columns are past the limits of %d rows, %d columns and %s",
			name, rows, columns, MaxRows, MaxColumns, humanize.IBytes(MaxBytes))
	}
	table, err := s.NewArray(name, element, rows*columns)
	return simd.Table{Bytes: table.Bytes, Element: element, Rows: rows, Columns: columns, Stride: columns}, err
}

// NewArray is [Store.NewTable] for one column of any length.
func (s *Store) NewArray(name string, element simd.Element, n int) (simd.Table, error) {
	size := max(n*element.Size(), 1)
	if s.Arena != nil {
		return simd.Table{Bytes: s.Arena.Take(size), Element: element, Rows: n, Columns: 1, Stride: 1}, nil
	}
	fits := size <= s.Budget
	if fits {
		s.Budget -= size
	}
	descriptor, flags := -1, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS
	if !fits || s.Size() > 1 {
		file, err := s.reserve(size, fits)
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
	s.mappings = append(s.mappings, mapping)
	return simd.Table{Bytes: mapping, Element: element, Rows: n, Columns: 1, Stride: 1}, nil
}

// reserve returns a shared file with its space claimed, so that using it cannot fault.
func (s *Store) reserve(size int, inMemory bool) (*os.File, error) {
	disk, onDisk := DiskFolder()
	if !inMemory && !onDisk {
		return nil, ErrNoDisk
	}
	folder := func() string {
		if free, _ := memory.FreeIn(memory.SharedFolder()); inMemory && 2*size < free {
			return memory.SharedFolder()
		}
		return disk
	}
	file, err := s.SharedFile(folder)
	if err != nil {
		return nil, err
	}
	if !inMemory {
		s.Notef("%s of data do not fit in memory, and are mapped from a file in %s",
			humanize.IBytes(uint64(size)), disk)
	}
	return file, Do(s, 1, func(int, *Worker) error {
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

// ErrNoDisk says that data has nowhere to spill.
var ErrNoDisk = errors.New("the data does not fit in memory, and the temporary folder is in memory too; " +
	"set TMPDIR to a folder on a disk")

// OtherTemporaryFolders are tried when TMPDIR is in memory.
var OtherTemporaryFolders = []string{"/var/tmp", "."}

// DiskFolder returns a folder for temporary files, and whether it is on a disk. A file in a tmpfs takes memory.
func DiskFolder() (folder string, onDisk bool) {
	if !IsInMemory(os.TempDir()) {
		return os.TempDir(), true
	}
	for _, other := range OtherTemporaryFolders {
		if !IsInMemory(other) && unix.Access(other, unix.W_OK) == nil {
			return other, true
		}
	}
	return os.TempDir(), false
}

// IsInMemory reports whether a folder's files take memory.
func IsInMemory(folder string) bool {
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

// SharedFile returns an empty file that all of the group have open. It has no name, so it cannot be left behind.
func (s *Store) SharedFile(folder func() string) (*os.File, error) {
	var file *os.File
	names, err := Each(s, 1, func(int, *Worker) (name string, err error) {
		place := folder()
		if file, err = os.CreateTemp(place, "convoy-"); err != nil {
			return "", fmt.Errorf("%w (%s)", err, remedy(place))
		}
		return file.Name(), nil
	})
	if err != nil {
		return nil, err
	}
	err = Do(s, s.Size(), func(int, *Worker) (err error) {
		if file == nil {
			file, err = os.OpenFile(names[0], os.O_RDWR, 0)
		}
		return err
	})
	if s.Rank() == 0 {
		err = errors.Join(err, os.Remove(names[0]))
	}
	s.Own(file)
	return file, err
}

// Own has a file closed with the store's others.
func (s *Store) Own(file *os.File) { s.files = append(s.files, file) }

// CloseFiles leaves the mappings valid. Nothing written to the files is wanted afterwards.
func (s *Store) CloseFiles() {
	for _, file := range s.files {
		_ = file.Close()
	}
	s.files = nil
}

// Close releases the files and all the tables.
func (s *Store) Close() {
	s.CloseFiles()
	for _, mapping := range s.mappings {
		_ = unix.Munmap(mapping) // fails only for a range that is not mapped
	}
	s.mappings = nil
}

// Restart forgets all that has been read.
func (s *Store) Restart() {
	s.Close()
	s.Budget = s.memory
	s.Notes = nil
	s.Warnings = nil
}
