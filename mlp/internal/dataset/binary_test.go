package dataset

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/format/array"
)

func npy(dtype, shape string, fortran bool, content []byte) string {
	order := map[bool]string{false: "False", true: "True"}[fortran]
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': %s, }\n", dtype, order, shape)
	return array.NPYMagic + "\x01\x00" + string([]byte{byte(len(header)), 0}) + header + string(content)
}

func npz(members ...string) string {
	for i := 0; i < len(members); i += 2 {
		members[i] += ".npy"
	}
	return zipped(members...)
}

func bigEndian(values any) []byte {
	content, _ := binary.Append(nil, binary.BigEndian, values)
	return content
}

func TestArrays(t *testing.T) {
	x, y := npy("|u1", "(2, 1, 2)", false, []byte{1, 2, 3, 4}), npy("<i8", "(2,)", false, simd.As[byte]([]int64{0, 1}))
	for name, content := range map[string]string{
		"float32":    npy("<f4", "(2, 3)", false, simd.As[byte]([]float32{1, 2, 0, 3, 4, 1})),
		"float16":    npy("<f2", "(2, 3)", false, simd.As[byte]([]uint16{0x3c00, 0x4000, 0, 0x4200, 0x4400, 0x3c00})),
		"Fortran":    npy("<f8", "(2, 3)", true, simd.As[byte]([]float64{1, 3, 2, 4, 0, 1})),
		"big-endian": npy(">i2", "(2, 3)", false, bigEndian([]int16{1, 2, 0, 3, 4, 1})),
		"npz":        npz("x", x, "y", y),
		"Keras":      npz("X_train", x, "y_train", y, "x_test", x, "y_test", y),
	} {
		d := mustLoad(t, options(write(t, "a", content)))
		expect(t, name, rowsOf(d.Train), [][]float64{{1, 2, 0}, {3, 4, 1}})
		expect(t, name+" has a test set", d.Test != nil, name == "Keras")
	}
	_, err := Load(Alone{}, options(write(t, "a.npz", npz("x", x))))
	expectError(t, err, "lacks an array y")
}

func idx(shape []uint32, content ...byte) string {
	return string(append(append([]byte{0, 0, 8, byte(len(shape))}, bigEndian(shape)...), content...))
}

func TestAnIDXFolder(t *testing.T) {
	folder := t.TempDir()
	for name, content := range map[string]string{
		"train-images-idx3-ubyte.gz": gzipped(idx([]uint32{2, 1, 2}, 0, 255, 51, 0)),
		"train-labels-idx1-ubyte":    idx([]uint32{2}, 2, 0),
		"t10k-images-idx3-ubyte":     idx([]uint32{1, 1, 2}, 5, 6),
		"t10k-labels-idx1-ubyte.gz":  gzipped(idx([]uint32{1}, 1)),
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	d := mustLoad(t, options(folder))
	expect(t, "training rows", rowsOf(d.Train), [][]float64{{0, 255, 2}, {51, 0, 0}})
	expect(t, "test rows", rowsOf(d.Test), [][]float64{{5, 6, 1}})
	expect(t, "bytes stay bytes", []any{d.Train.X.Element, d.Schema.Inputs[0].Scale}, []any{simd.Uint8, 1.0 / 255})
}

func animalsInParquet() string {
	type animal struct {
		Length float64  `parquet:"length"`
		Colour *string  `parquet:"colour,dict"`
		Mass   *int32   `parquet:"mass,snappy"`
		Tags   []string `parquet:"tags,list"`
		Kind   string   `parquet:"kind"`
	}
	var b bytes.Buffer
	_ = parquet.Write(&b, []animal{
		{1.5, new("red"), new(int32(10)), nil, "cat"}, {2.5, new("blue"), nil, []string{"a", "b"}, "dog"},
		{3.5, new("red"), new(int32(30)), nil, "dog"}, {4.5, nil, new(int32(20)), nil, "cat"},
	}, parquet.MaxRowsPerRowGroup(3))
	return b.String()
}

func TestParquet(t *testing.T) {
	o := options(write(t, "a.parquet", animalsInParquet()))
	_, err := Load(Alone{}, o)
	expectError(t, err, `column "tags"`, "--ignore")
	o.Ignore = []string{"tags"}
	expect(t, "rows", rowsOf(mustLoad(t, o).Train), cleanRows)
}

func TestArraysThatAreNotOneTable(t *testing.T) {
	one := npy("|u1", "(2, 2)", false, []byte{1, 0, 2, 1})
	for content, phrase := range map[string]string{
		one + one:                                 "bytes after its array",
		idx([]uint32{2, 2}, 1, 0, 2, 1, 9):        "1 byte after its array",
		strings.Replace(one, "'|u1'", "[('a'", 1): "structured array",
	} {
		_, err := Load(Alone{}, options(write(t, "a", content)))
		expectError(t, err, phrase)
	}
}

func TestACategoryOfNumbersWithNoValues(t *testing.T) {
	o := options(write(t, "a", npy("<f8", "(2, 2)", false, simd.As[byte]([]float64{5, 0, 7, 1}))))
	o.Categorical = []string{"1"}
	missing := npy("<f8", "(1, 1)", false, simd.As[byte]([]float64{math.NaN()}))
	rows, err := apply(t, mustLoad(t, o).Schema, missing, false)
	expect(t, "rows", []any{rows, err}, []any{[][]float64{{0, 0}}, nil})
}
