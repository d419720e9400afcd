package parquet

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/parquet-go/parquet-go"

	"github.com/convoy/convoy/mlp/internal/literal"
)

var arrowUnits = map[arrow.TimeUnit]literal.TimeUnit{
	arrow.Second:      literal.Seconds,
	arrow.Millisecond: "millis",
	arrow.Microsecond: "micros",
	arrow.Nanosecond:  "nanos",
}

// durationUnits returns the unit of each column of durations, by name.
// Parquet stores them as plain integers, and Arrow's writers put their own schema beside.
func durationUnits(file *parquet.File) (map[string]literal.TimeUnit, error) {
	encoded, found := file.Lookup("ARROW:schema")
	if !found || !slices.ContainsFunc(file.Root().Columns(), isPlainInt64) {
		return nil, nil
	}
	message, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return nil, fmt.Errorf("its Arrow schema: %w", err)
	}
	size := int64(len(message))
	reader, err := ipc.NewReader(bytes.NewReader(message), ipc.WithMetadataSizeLimit(size), ipc.WithBodySizeLimit(size))
	if err != nil {
		return nil, fmt.Errorf("its Arrow schema: %w", err)
	}
	defer reader.Release()
	units := map[string]literal.TimeUnit{}
	for _, field := range reader.Schema().Fields() {
		if duration, ok := field.Type.(*arrow.DurationType); ok {
			units[field.Name] = arrowUnits[duration.Unit]
		}
	}
	return units, nil
}

func isPlainInt64(node *parquet.Column) bool {
	return node.Leaf() && node.Type().Kind() == parquet.Int64 && unitOf(node.Type()) == ""
}
