package parquet

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"
	"uuid"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// label spells a value as a class or category. Widened gives a float32 all the digits of a float64.
func (p *column) label(v parquet.Value, widened bool) []byte {
	switch {
	case v.Kind() == parquet.Boolean:
		return strconv.AppendBool(nil, v.Boolean())
	case p.number == nil && v.Kind() == parquet.FixedLenByteArray:
		return fmt.Appendf(nil, "x%x", v.ByteArray())
	case p.number == nil:
		return v.ByteArray()
	}
	x := p.number(v)
	if math.Abs(x) >= literal.ExactInFloat64 {
		if digits := p.exactDigits(v); digits != "" {
			return []byte(digits)
		}
	}
	if v.Kind() == parquet.Float && literal.NotWhole(x) && !widened {
		x = frame.Shortest(x)
	}
	return []byte(literal.FormatNumber(x))
}

// exactDigits spells an integer or a decimal without rounding it. It returns "" for other types.
func (p *column) exactDigits(v parquet.Value) string {
	switch logical := logicalType(p.typ).(type) {
	case *format.DecimalType:
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(logical.Scale)), nil)
		return new(big.Rat).SetFrac(bigInteger(v), unit).FloatString(int(logical.Scale))
	case *format.IntType:
		if !logical.IsSigned && v.Kind() == parquet.Int64 {
			return strconv.FormatUint(v.Uint64(), 10)
		}
	}
	if v.Kind() == parquet.Int64 {
		return strconv.FormatInt(v.Int64(), 10)
	}
	return ""
}

// bigInteger is [wholeNumber] with every digit.
func bigInteger(v parquet.Value) *big.Int {
	switch v.Kind() {
	case parquet.Int32:
		return big.NewInt(int64(v.Int32()))
	case parquet.Int64:
		return big.NewInt(v.Int64())
	}
	content := v.ByteArray()
	n := new(big.Int).SetBytes(content)
	if content[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(content))))
	}
	return n
}

// written spells a value as a person would write it in a CSV file.
func (p *column) written(v parquet.Value) []byte {
	if v.IsNull() {
		return nil
	}
	const clock = "15:04:05.999999999"
	switch logical := logicalType(p.typ).(type) {
	case *format.DecimalType:
		return []byte(p.exactDigits(v))
	case *format.UUIDType:
		return []byte(uuid.UUID(v.ByteArray()).String())
	case *format.DateType:
		return p.instant(v).AppendFormat(nil, time.DateOnly)
	case *format.TimeType:
		return p.instant(v).AppendFormat(nil, clock)
	case *format.TimestampType:
		if logical.IsAdjustedToUTC {
			return p.instant(v).AppendFormat(nil, time.RFC3339Nano)
		}
		return p.instant(v).AppendFormat(nil, time.DateOnly+" "+clock)
	}
	if v.Kind() == parquet.Int96 {
		return p.instant(v).AppendFormat(nil, time.DateOnly+" "+clock)
	}
	return p.label(v, false)
}

// instant returns a value of a column of times, without rounding it.
func (p *column) instant(v parquet.Value) time.Time {
	const day = 86400
	switch {
	case v.Kind() == parquet.Int96:
		midnight := int64(v.Int96()[2])*day - int64(literal.TimeUnits[p.unit].Epoch)
		return time.Unix(midnight, v.Int96().Int64()).UTC()
	case p.unit == "days":
		return time.Unix(int64(v.Int32())*day, 0).UTC()
	}
	count, nanoseconds := bigInteger(v).Int64(), int64(literal.TimeUnits[p.unit].Nanoseconds)
	perSecond := 1e9 / nanoseconds
	return time.Unix(count/perSecond, count%perSecond*nanoseconds).UTC()
}
