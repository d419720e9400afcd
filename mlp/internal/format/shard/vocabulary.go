package shard

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/spin"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// Working out what a word means takes far longer than looking it up. A chunk of a wide file has few rows, in which
// most words are new to it, so a thread keeps each column's vocabulary from chunk to chunk.

// A vocabulary is a hash table, with linear probing, of the spellings that one thread has met in a column.
// Unlike a map, it finds a short word by reading one slot, which counts when many columns share the cache.
type vocabulary struct {
	format literal.NumberFormat // that the meanings are for
	slots  []spelling           // a power of two, of which at most half are used
	used   int
}

// A spelling is the bytes of a cell, with what they stand for.
type spelling struct {
	key     key
	meaning *meaning
	// The entry holds for the chunk that has this tally.
	tally *tally
	entry entry
}

// A meaning is what a spelling stands for in any chunk.
type meaning struct {
	content string // as in the file
	decoded string
	plain   string // as a dictionary has it, with a decimal point
	isKept  bool   // in dictionaries
	padded  bool
	entry   entry // unless a dictionary gives it a code
}

// A key has all the bytes of a cell of up to shortBytes, in two parts that may overlap. Of another, it has a hash.
type key struct{ head, tail, length uint64 }

const shortBytes = 16

// The hashes differ from run to run, so that no file makes them collide.
var (
	seed  = maphash.MakeSeed()
	salts = [2]uint64{rand.Uint64(), rand.Uint64()}
)

func keyOf(content []byte) key {
	n := len(content)
	k := key{length: uint64(n)}
	switch {
	case n > shortBytes:
		k.head = maphash.Bytes(seed, content)
	case n >= 8:
		k.head = binary.LittleEndian.Uint64(content)
		k.tail = binary.LittleEndian.Uint64(content[n-8:])
	case n >= 4:
		k.head = uint64(binary.LittleEndian.Uint32(content))
		k.tail = uint64(binary.LittleEndian.Uint32(content[n-4:]))
	case n > 0:
		k.head = uint64(content[0])<<16 | uint64(content[n/2])<<8 | uint64(content[n-1])
	}
	return k
}

func (k key) hash() uint64 {
	const golden = 0x9e3779b97f4a7c15
	hi, lo := bits.Mul64(k.head^salts[0], k.tail^salts[1])
	hi, lo = bits.Mul64(hi^lo^k.length, golden)
	return hi ^ lo
}

func newVocabulary(format literal.NumberFormat) *vocabulary {
	return &vocabulary{format: format, slots: make([]spelling, 8)}
}

// find returns the slot of a cell. It has no meaning if the cell is new.
func (v *vocabulary) find(content []byte) *spelling {
	k := keyOf(content)
	for i := k.hash(); ; i++ {
		s := &v.slots[i&uint64(len(v.slots)-1)]
		if s.meaning == nil {
			return s
		}
		if s.key == k && (len(content) <= shortBytes || s.meaning.content == string(content)) {
			return s
		}
	}
}

func (v *vocabulary) prefetch(content []byte) {
	slot := simd.As[byte](v.slots[keyOf(content).hash()&uint64(len(v.slots)-1):])
	spin.Prefetch(&slot[0])
	spin.Prefetch(&slot[min(simd.LineBytes, len(slot)-1)]) // for the rest of it, and for the next
}

// add enters a new cell, and returns its slot.
func (v *vocabulary) add(content []byte, m *meaning) *spelling {
	v.used++
	if 2*v.used > len(v.slots) {
		old := v.slots
		v.slots = make([]spelling, 2*len(old))
		for _, s := range old {
			if s.meaning != nil {
				*v.find([]byte(s.meaning.content)) = s
			}
		}
	}
	s := v.find(content)
	*s = spelling{key: keyOf(content), meaning: m}
	return s
}
