// Package codec turns the arguments and results of remote calls into bytes and back.
//
// Both ends run on one architecture and have checked that they use one type, so the bytes carry no
// description. A value without pointers is its memory. A string, slice or map is its length and then its elements.
package codec

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/convoy/convoy/internal/call"
)

// A Codec encodes and decodes values of type T, for one goroutine at a time.
type Codec[T any] struct {
	coder *coder
	value T // on the heap already, so that a call allocates nothing for it
}

// New returns a codec, or an error that names a part of T that means nothing to another process.
func New[T any]() (*Codec[T], error) {
	c, err := compiler{}.compile(reflect.TypeFor[T]())
	return &Codec[T]{coder: c}, err
}

// Append appends the encoding of a value.
func (c *Codec[T]) Append(out []byte, value T) []byte {
	c.value = value
	out = c.coder.encode(out, unsafe.Pointer(&c.value))
	c.take()
	return out
}

// Decode returns the value that in encodes. The value shares no memory with in.
func (c *Codec[T]) Decode(in []byte) T {
	c.coder.decode(in, unsafe.Pointer(&c.value))
	return c.take()
}

func (c *Codec[T]) take() (value T) {
	value, c.value = c.value, value
	return value
}

// A coder handles the value at an address. Decoding fills a zero value, and returns the rest of the input.
type coder struct {
	encode func(out []byte, value unsafe.Pointer) []byte
	decode func(in []byte, value unsafe.Pointer) []byte
}

// A compiler holds the coders made so far, so that a type may contain itself.
type compiler map[reflect.Type]*coder

func (made compiler) compile(t reflect.Type) (c *coder, err error) {
	if made[t] != nil {
		return made[t], nil
	}
	c = new(coder)
	made[t] = c
	switch kind := t.Kind(); {
	case call.Plain(t):
		*c = plainCoder(int(t.Size()))
	case kind == reflect.String:
		*c = stringCoder
	case kind == reflect.Struct:
		*c, err = made.structCoder(t)
	case kind == reflect.Array:
		*c, err = made.arrayCoder(t)
	case kind == reflect.Slice:
		*c, err = made.sliceCoder(t)
	case kind == reflect.Map:
		*c, err = made.mapCoder(t)
	default:
		err = fmt.Errorf("%v cannot go between ranks", t)
	}
	return c, err
}

func bytesAt(value unsafe.Pointer, size int) []byte { return unsafe.Slice((*byte)(value), size) }

func readLength(in []byte) (length int, rest []byte) {
	n, used := binary.Varint(in)
	return int(n), in[used:]
}

// appendLength gives a nil slice or map the length -1.
func appendLength(out []byte, value reflect.Value) []byte {
	if value.IsNil() {
		return binary.AppendVarint(out, -1)
	}
	return binary.AppendVarint(out, int64(value.Len()))
}

func plainCoder(size int) coder {
	return coder{
		encode: func(out []byte, value unsafe.Pointer) []byte { return append(out, bytesAt(value, size)...) },
		decode: func(in []byte, value unsafe.Pointer) []byte { return in[copy(bytesAt(value, size), in):] },
	}
}

var stringCoder = coder{
	encode: func(out []byte, value unsafe.Pointer) []byte {
		text := *(*string)(value)
		return append(binary.AppendVarint(out, int64(len(text))), text...)
	},
	decode: func(in []byte, value unsafe.Pointer) []byte {
		n, in := readLength(in)
		*(*string)(value) = string(in[:n])
		return in[n:]
	},
}

func (made compiler) structCoder(t reflect.Type) (coder, error) {
	var fields []*coder
	var offsets []uintptr
	for field := range t.Fields() {
		c, err := made.compile(field.Type)
		if err != nil {
			return coder{}, fmt.Errorf("field %s of %v: %w", field.Name, t, err)
		}
		fields = append(fields, c)
		offsets = append(offsets, field.Offset)
	}
	return coder{
		encode: func(out []byte, value unsafe.Pointer) []byte {
			for i, field := range fields {
				out = field.encode(out, unsafe.Add(value, offsets[i]))
			}
			return out
		},
		decode: func(in []byte, value unsafe.Pointer) []byte {
			for i, field := range fields {
				in = field.decode(in, unsafe.Add(value, offsets[i]))
			}
			return in
		},
	}, nil
}

// A sequence handles elements that lie side by side.
type sequence struct {
	element *coder
	size    int
	plain   bool
}

func (made compiler) sequenceOf(element reflect.Type) (sequence, error) {
	c, err := made.compile(element)
	return sequence{c, int(element.Size()), call.Plain(element)}, err
}

func (s sequence) encode(out []byte, first unsafe.Pointer, n int) []byte {
	if s.plain {
		return append(out, bytesAt(first, n*s.size)...)
	}
	for i := range n {
		out = s.element.encode(out, unsafe.Add(first, i*s.size))
	}
	return out
}

func (s sequence) decode(in []byte, first unsafe.Pointer, n int) []byte {
	if s.plain {
		return in[copy(bytesAt(first, n*s.size), in):]
	}
	for i := range n {
		in = s.element.decode(in, unsafe.Add(first, i*s.size))
	}
	return in
}

func (made compiler) arrayCoder(t reflect.Type) (coder, error) {
	elements, err := made.sequenceOf(t.Elem())
	return coder{
		encode: func(out []byte, value unsafe.Pointer) []byte { return elements.encode(out, value, t.Len()) },
		decode: func(in []byte, value unsafe.Pointer) []byte { return elements.decode(in, value, t.Len()) },
	}, err
}

func (made compiler) sliceCoder(t reflect.Type) (coder, error) {
	elements, err := made.sequenceOf(t.Elem())
	return coder{
		encode: func(out []byte, value unsafe.Pointer) []byte {
			slice := reflect.NewAt(t, value).Elem()
			return elements.encode(appendLength(out, slice), slice.UnsafePointer(), slice.Len())
		},
		decode: func(in []byte, value unsafe.Pointer) []byte {
			n, in := readLength(in)
			if n < 0 {
				return in
			}
			slice := reflect.MakeSlice(t, n, n)
			reflect.NewAt(t, value).Elem().Set(slice)
			return elements.decode(in, slice.UnsafePointer(), n)
		},
	}, err
}

func (made compiler) mapCoder(t reflect.Type) (coder, error) {
	keys, err := made.compile(t.Key())
	if err != nil {
		return coder{}, err
	}
	elements, err := made.compile(t.Elem())
	return coder{
		encode: func(out []byte, value unsafe.Pointer) []byte {
			entries := reflect.NewAt(t, value).Elem()
			out = appendLength(out, entries)
			key, element := reflect.New(t.Key()), reflect.New(t.Elem())
			for entry := entries.MapRange(); entry.Next(); {
				key.Elem().SetIterKey(entry)
				element.Elem().SetIterValue(entry)
				out = keys.encode(out, key.UnsafePointer())
				out = elements.encode(out, element.UnsafePointer())
			}
			return out
		},
		decode: func(in []byte, value unsafe.Pointer) []byte {
			n, in := readLength(in)
			if n < 0 {
				return in
			}
			entries := reflect.MakeMapWithSize(t, n)
			for range n {
				key, element := reflect.New(t.Key()), reflect.New(t.Elem())
				in = keys.decode(in, key.UnsafePointer())
				in = elements.decode(in, element.UnsafePointer())
				entries.SetMapIndex(key.Elem(), element.Elem())
			}
			reflect.NewAt(t, value).Elem().Set(entries)
			return in
		},
	}, err
}
