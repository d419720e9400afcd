package input

import (
	"reflect"
	"sync"
)

// leastCachedBytes is room for any one file.
const leastCachedBytes = 2 << 20

// A cache keeps what readers have worked out about files, so that each block does not have them do it again.
type cache struct {
	lock    sync.Mutex
	entries map[cacheKey]cacheEntry
	bytes   int
	room    int // however many the files are
}

type cacheKey struct {
	file int
	kind reflect.Type
}

type cacheEntry struct {
	value any
	bytes int
}

// Once returns what work finds out about a file, which takes about so many bytes. For a part of a file, that may be
// the result of an earlier call with the same type. Goroutines then share it, and its own file has been closed.
func Once[T any](in *File, bytes int, work func() (T, error)) (T, error) {
	if in.part == nil {
		return work()
	}
	key := cacheKey{in.part.file, reflect.TypeFor[T]()}
	if value, found := in.part.cache.find(key); found {
		return value.(T), nil
	}
	value, err := work()
	if err == nil {
		const overhead = 256
		in.part.cache.add(key, cacheEntry{value, bytes + overhead})
	}
	return value, err
}

func (c *cache) find(key cacheKey) (any, bool) {
	c.lock.Lock()
	defer c.lock.Unlock()
	entry, found := c.entries[key]
	return entry.value, found
}

// add makes room by dropping entries at random. Blocks are read in a random order, so no rule would do better.
func (c *cache) add(key cacheKey, entry cacheEntry) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.entries == nil {
		c.entries = map[cacheKey]cacheEntry{}
	}
	c.bytes += entry.bytes - c.entries[key].bytes
	c.entries[key] = entry
	for other, old := range c.entries {
		if c.bytes <= max(c.room, leastCachedBytes) {
			break
		}
		if other != key {
			c.bytes -= old.bytes
			delete(c.entries, other)
		}
	}
}

// forget drops all but the files' heads.
func (c *cache) forget() {
	c.lock.Lock()
	defer c.lock.Unlock()
	for key, entry := range c.entries {
		if _, isHead := entry.value.([]byte); !isHead {
			c.bytes -= entry.bytes
			delete(c.entries, key)
		}
	}
}
