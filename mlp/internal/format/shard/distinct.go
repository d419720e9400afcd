package shard

import (
	"sync"
	"sync/atomic"
)

// distinctValues are the spellings that a process has met in a column.
// Their limit stops a column of identifiers from filling memory.
type distinctValues struct {
	lock       sync.Mutex
	spellings  map[string]bool
	overflowed atomic.Bool
}

// add reports whether there are still few enough.
func (c *distinctValues) add(words []string, most int) bool {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.spellings == nil {
		c.spellings = map[string]bool{}
	}
	for _, word := range words {
		c.spellings[word] = true
		if len(c.spellings) > most {
			c.overflowed.Store(true)
			return false
		}
	}
	return true
}
