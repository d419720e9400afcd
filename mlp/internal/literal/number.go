// Package literal reads values as people and programs write them: numbers, times, words and missing values.
package literal

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
)

// These numbers have both marks, or one twice.
var (
	GroupedByPoints = regexp.MustCompile(`^[-+−–]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$`)
	GroupedByCommas = regexp.MustCompile(`^[-+−–]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$`)
)

// A NumberFormat reads decimal numbers.
type NumberFormat struct {
	Comma    bool // a comma is the decimal mark, not a point
	Grouped  bool // the other mark may group thousands
	Unmarked bool // scan stops at a decimal mark, so that the caller sees it
	Rough    bool // the last bit of a float64 may be wrong, since only a float32 is kept
}

var powersOfTen = [...]float64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11,
	1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
}

// Scan reads a number of the common, short kind at text[i], and returns where it ends.
// It stops at the end of a line. The result is less than 1e38.
func (f NumberFormat) Scan(text []byte, i int) (x float64, end int, ok bool) {
	mark := byte('.')
	if f.Comma {
		mark = ','
	} else if f.Unmarked {
		mark = '0' // which never follows the last digit
	}
	sign := 1.0
	if i < len(text) {
		// Arithmetic in place of a branch, which would be mispredicted half the time.
		negative := 0
		if text[i] == '-' {
			negative = 1
		}
		i, sign = i+negative, float64(1-2*negative)
	}
	var mantissa uint64
	start, exponent := i, 0
	for ; i < len(text) && text[i]-'0' < 10; i++ {
		mantissa = mantissa*10 + uint64(text[i]-'0')
	}
	digits := i - start
	if i < len(text) && text[i] == mark {
		point := i + 1
		mantissa, i = appendDigits(mantissa, text, point)
		digits, exponent = digits+i-point, point-i
	}
	const mostDigits = 19 // that a uint64 holds, besides a leading 0
	isTooLong := digits > mostDigits && (digits > mostDigits+1 || text[start] != '0')
	if digits == 0 || isTooLong || (!f.Rough && mantissa >= 1<<53) {
		return 0, i, false
	}
	if i+3 < len(text) && text[i]|0x20 == 'e' && (text[i+1] == '-' || text[i+1] == '+') &&
		text[i+2]-'0' < 10 && text[i+3]-'0' < 10 {
		exponent += (',' - int(text[i+1])) * (10*int(text[i+2]-'0') + int(text[i+3]-'0'))
		i += 4
	}
	switch {
	case exponent <= 0 && exponent >= -22:
		return sign * float64(mantissa) / powersOfTen[-exponent], i, true
	case exponent > 0 && exponent <= 18:
		return sign * float64(mantissa) * powersOfTen[exponent], i, true
	case exponent < 0 && exponent >= -44 && f.Rough:
		return sign * float64(mantissa) / 1e22 / powersOfTen[-exponent-22], i, true
	}
	return 0, i, false
}

var wholePowersOfTen = [16]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// appendDigits appends up to 24 digits at text[i] to a number, which may overflow, and returns where they end.
// Their count varies at random in most files, so only whether it is under 8 decides a branch.
func appendDigits(number uint64, text []byte, i int) (_ uint64, end int) {
	if i+24 > len(text) {
		for ; i < len(text) && text[i]-'0' < 10; i++ {
			number = number*10 + uint64(text[i]-'0')
		}
		return number, i
	}
	words := (*[24]byte)(text[i:])
	first, count := leadingDigits(words[:8])
	number = number*wholePowersOfTen[count&15] + joinDigits(first, count)
	if count < 8 {
		return number, i + count
	}
	second, count := leadingDigits(words[8:16])
	third, further := leadingDigits(words[16:])
	further &= -(count >> 3) // none, unless the second word was all digits
	number = number*wholePowersOfTen[count&15] + joinDigits(second, count)
	return number*wholePowersOfTen[further&15] + joinDigits(third, further), i + 8 + count + further
}

// leadingDigits returns the values of 8 bytes as digits, and how many of the first really are.
func leadingDigits(text []byte) (values uint64, count int) {
	const eachByte = 0x0101010101010101
	values = binary.LittleEndian.Uint64(text) ^ '0'*eachByte
	return values, bits.TrailingZeros64((values|(values+6*eachByte))&(0xf0*eachByte)) >> 3
}

// joinDigits returns the number that the first of 8 digits make. Neighbours join into numbers of 2, 4 and 8 digits.
func joinDigits(values uint64, count int) uint64 {
	half := uint(32-4*count) & 63
	x := values << half << half
	x = (x * (1 + 10<<8) >> 8) & 0x00ff00ff00ff00ff
	x = (x * (1 + 100<<16) >> 16) & 0x0000ffff0000ffff
	return x * (1 + 10000<<32) >> 32
}

// Parse reads a cell that is one number, in any form. One that is out of range is infinite.
func (f NumberFormat) Parse(text []byte) (float64, bool) {
	if x, end, ok := f.Scan(text, 0); ok && end == len(text) {
		return x, true
	}
	unsigned, _ := cutMinusSign(text)
	if len(text) == 0 || len(bytes.Trim(unsigned, "0123456789+-.,eE")) > 0 {
		return 0, false
	}
	x, err := strconv.ParseFloat(string(f.Plain(text)), 64)
	return x, err == nil || x != 0
}

// cutMinusSign removes a typographic minus, or the en dash that is often set for one.
func cutMinusSign(text []byte) (unsigned []byte, found bool) {
	if unsigned, found := bytes.CutPrefix(text, []byte("\u2212")); found {
		return unsigned, true
	}
	return bytes.CutPrefix(text, []byte("\u2013"))
}

// Plain respells a number with a hyphen, a decimal point and no grouping. It returns nil if the marks are misplaced.
func (f NumberFormat) Plain(text []byte) []byte {
	other, grouping := []byte(","), GroupedByCommas
	if f.Comma {
		other, grouping = []byte("."), GroupedByPoints
	}
	if bytes.Contains(text, other) {
		if !f.Grouped || !grouping.Match(text) {
			return nil
		}
		text = bytes.ReplaceAll(text, other, nil)
	}
	if unsigned, found := cutMinusSign(text); found {
		text = append([]byte("-"), unsigned...)
	}
	if f.Comma {
		text = bytes.Replace(text, []byte(","), []byte("."), 1)
	}
	return text
}

// TruthValue reads true as 1 and false as 0.
func TruthValue(word string) (float64, bool) {
	if strings.EqualFold(word, "true") {
		return 1, true
	}
	return 0, strings.EqualFold(word, "false")
}

// NotWhole reports whether a number has a fraction.
func NotWhole(x float64) bool { return x != math.Trunc(x) }
