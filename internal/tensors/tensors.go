// Package tensors reads and writes safetensors files: the length of a JSON header
// in 8 bytes, the header, and then the bytes of each tensor.
package tensors

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/convoy/convoy/internal/simd"
)

// A File is tensors, and text about them. Write keeps their order.
type File struct {
	Metadata map[string]string
	Tensors  []Tensor
}

// A Tensor is a row-major array.
type Tensor struct {
	Name    string
	Element simd.Element
	Shape   []int
	Bytes   []byte
	// Pieces, in a tensor that is only written, may stand for Bytes. Each is valid until the next.
	Pieces iter.Seq[[]byte]
}

func (t *Tensor) size() int {
	size := t.Element.Size()
	for _, n := range t.Shape {
		size *= n
	}
	return size
}

func (t *Tensor) write(w io.Writer) (err error) {
	if t.Pieces == nil {
		_, err = w.Write(t.Bytes)
		return err
	}
	for piece := range t.Pieces {
		if _, err = w.Write(piece); err != nil {
			break
		}
	}
	return err
}

// Find returns the named tensor, or nil.
func (f *File) Find(name string) *Tensor {
	if i := slices.IndexFunc(f.Tensors, func(t Tensor) bool { return t.Name == name }); i >= 0 {
		return &f.Tensors[i]
	}
	return nil
}

const (
	metadataKey    = "__metadata__"
	maxHeaderBytes = 100_000_000 // the format's own limit
)

var dtypes = []string{simd.Uint8: "U8", simd.Float32: "F32", simd.Float64: "F64", simd.Int8: "I8", simd.Int16: "I16", simd.Int32: "I32"}

// halves are the types that are read as F32.
var halves = map[string]func(bits uint64) float64{"F16": simd.Float16, "BF16": simd.BFloat16}

type entry struct {
	Dtype   string `json:"dtype"`
	Shape   []int  `json:"shape"`
	Offsets [2]int `json:"data_offsets"`
}

// Write writes the file. The same content gives the same bytes.
func (f *File) Write(w io.Writer) error {
	entries, offset := map[string]any{metadataKey: f.Metadata}, 0
	for _, t := range f.Tensors {
		entries[t.Name] = entry{dtypes[t.Element], t.Shape, [2]int{offset, offset + t.size()}}
		offset += t.size()
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	if len(header) > maxHeaderBytes {
		return fmt.Errorf("the header has %d bytes, and the format allows %d", len(header), maxHeaderBytes)
	}
	header = append(header, bytes.Repeat([]byte(" "), -len(header)&7)...)
	_, err = w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...))
	for i := 0; i < len(f.Tensors) && err == nil; i++ {
		err = f.Tensors[i].write(w)
	}
	return err
}

// Parse reads a file's content, which the tensors go on using.
func Parse(content []byte) (*File, error) {
	if len(content) < 9 || content[8] != '{' {
		return nil, errors.New("it is not a safetensors file")
	}
	length := binary.LittleEndian.Uint64(content)
	if length > uint64(min(len(content)-8, maxHeaderBytes)) {
		return nil, fmt.Errorf("it is truncated: it claims a header of %d bytes", length)
	}
	var entries map[string]json.RawMessage
	f, body := &File{}, content[8+length:]
	err := json.Unmarshal(content[8:8+length], &entries)
	for name, text := range entries {
		var e entry
		if name == metadataKey {
			err = json.Unmarshal(text, &f.Metadata)
		} else if err = json.Unmarshal(text, &e); err == nil {
			t, err := e.tensor(name, body)
			if err != nil {
				return nil, err
			}
			f.Tensors = append(f.Tensors, t)
		}
		if err != nil {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("its header is damaged: %w", err)
	}
	return f, nil
}

func (e *entry) tensor(name string, body []byte) (Tensor, error) {
	element, lo, hi := simd.Element(slices.Index(dtypes, e.Dtype)), e.Offsets[0], e.Offsets[1]
	widen := halves[e.Dtype]
	if widen != nil {
		element = simd.Int16 // which is as long
	}
	if element < 0 {
		return Tensor{}, fmt.Errorf("%.80q has the type %.10q, not F16, BF16, F32 or F64", name, e.Dtype)
	}
	size := float64(element.Size())
	for _, n := range e.Shape {
		size *= float64(max(n, 0))
	}
	switch {
	case lo < 0 || hi < lo || size != float64(hi-lo):
		return Tensor{}, fmt.Errorf("its header is damaged: the shape of %.80q does not fit its bytes", name)
	case hi > len(body):
		return Tensor{}, fmt.Errorf("it is truncated: %d bytes of tensors are missing, at least", hi-len(body))
	}
	if widen == nil {
		return Tensor{Name: name, Element: element, Shape: e.Shape, Bytes: body[lo:hi]}, nil
	}
	values := make([]float32, (hi-lo)/2)
	for i := range values {
		values[i] = float32(widen(uint64(binary.LittleEndian.Uint16(body[lo+2*i:]))))
	}
	return Tensor{Name: name, Element: simd.Float32, Shape: e.Shape, Bytes: simd.As[byte](values)}, nil
}
