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
	mapping, err := s.newMapping(size, fits)
	if err != nil {
		return simd.Table{}, fmt.Errorf("%s: %w", name, err)
	}
	if fits {
		_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE) // only a hint
	}
	return simd.Table{Bytes: mapping, Element: element, Rows: n, Columns: 1, Stride: 1}, nil
}

// newMapping returns zeroed memory that the group shares. A file's space is claimed, so that using it cannot fault.
func (s *Store) newMapping(size int, inMemory bool) ([]byte, error) {
	if inMemory && s.Size() == 1 {
		return s.mapFile(-1, size)
	}
	file, err := s.newFile(size, inMemory)
	if err != nil {
		return nil, err
	}
	mapping, err := s.mapFile(int(file.Fd()), size)
	if err != nil {
		return nil, err
	}
	if IsInMemory(filepath.Dir(file.Name())) && size >= simd.HugePage {
		const taskBytes = 8 * simd.HugePage
		err = Do(s, (size+taskBytes-1)/taskBytes, func(i int, _ *Worker) error {
			memory.MakeHuge(mapping[i*taskBytes : min((i+1)*taskBytes, size)])
			return nil
		})
	}
	if err != nil {
		return nil, err
	}
	return mapping, Do(s, 1, func(int, *Worker) error { return reserving(file, size, claim(file, size)) })
}

func (s *Store) mapFile(descriptor, size int) ([]byte, error) {
	mapping, err := memory.Map(descriptor, size)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", humanize.IBytes(uint64(size)), err)
	}
	s.mappings = append(s.mappings, mapping)
	return mapping, nil
}

// newFile returns a shared file of this size, in a folder that has room for it.
func (s *Store) newFile(size int, inMemory bool) (*os.File, error) {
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
		if free, known := memory.FreeIn(filepath.Dir(file.Name())); known && free < size {
			return reserving(file, size, unix.ENOSPC)
		}
		return reserving(file, size, file.Truncate(int64(size)))
	})
}

// claim allocates a file's space, where its file system can.
func claim(file *os.File, size int) error {
	for {
		err := unix.Fallocate(int(file.Fd()), 0, 0, int64(size))
		if errors.Is(err, unix.EOPNOTSUPP) {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// reserving explains a failure, if there is one, to make room in a file.
func reserving(file *os.File, size int, err error) error {
	if err == nil {
		return nil
	}
	place := filepath.Dir(file.Name())
	return fmt.Errorf("reserving %s in %s (%s): %w", humanize.IBytes(uint64(size)), place, remedy(place), err)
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
		memory.Unmap(mapping)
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
