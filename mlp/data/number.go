package data

import (
	"bytes"
	"strconv"
	"strings"
)

// A numberFormat reads decimal numbers.
type numberFormat struct {
	comma    bool // a comma is the decimal mark, not a point
	grouped  bool // the other mark may group thousands
	unmarked bool // scan stops at a decimal mark, so that the caller sees it
	rough    bool // the last bit of a float64 may be wrong, since only a float32 is kept
}

var powersOfTen = [...]float64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
}

// scan reads a number of the common, short kind at text[i], and returns where it ends.
// It reads no further than the end of a line. The result is less than 1e38.
func (f numberFormat) scan(text []byte, i int) (x float64, end int, ok bool) {
	mark := byte('.')
	if f.comma {
		mark = ','
	} else if f.unmarked {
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
	if mantissa == 0 && digits == 1 {
		digits, start = 0, -1
	}
	if i < len(text) && text[i] == mark {
		point := i + 1
		for i = point; i < len(text) && text[i]-'0' < 10; i++ {
			mantissa = mantissa*10 + uint64(text[i]-'0')
		}
		digits, exponent = digits+i-point, point-i
	}
	if digits > 19 || digits == 0 && start >= 0 || mantissa >= 1<<53 && !f.rough {
		return 0, i, false
	}
	if i+3 < len(text) && text[i]|0x20 == 'e' && (text[i+1] == '-' || text[i+1] == '+') && text[i+2]-'0' < 10 && text[i+3]-'0' < 10 {
		exponent += (',' - int(text[i+1])) * (10*int(text[i+2]-'0') + int(text[i+3]-'0'))
		i += 4
	}
	switch {
	case exponent <= 0 && exponent >= -22:
		return sign * float64(mantissa) / powersOfTen[-exponent], i, true
	case exponent > 0 && exponent <= 18:
		return sign * float64(mantissa) * powersOfTen[exponent], i, true
	case exponent < 0 && exponent >= -44 && f.rough:
		return sign * float64(mantissa) / 1e22 / powersOfTen[-exponent-22], i, true
	}
	return 0, i, false
}

// parse reads a cell that is one number, in any form. One that is out of range is infinite.
func (f numberFormat) parse(text []byte) (float64, bool) {
	if x, end, ok := f.scan(text, 0); ok && end == len(text) {
		return x, true
	}
	unsigned, _ := cutMinusSign(text)
	if len(text) == 0 || len(bytes.Trim(unsigned, "0123456789+-.,eE")) > 0 {
		return 0, false
	}
	x, err := strconv.ParseFloat(string(f.plain(text)), 64)
	return x, err == nil || x != 0
}

// cutMinusSign removes a typographic minus, or the en dash that is often set for one.
func cutMinusSign(text []byte) (unsigned []byte, found bool) {
	if unsigned, found := bytes.CutPrefix(text, []byte("\u2212")); found {
		return unsigned, true
	}
	return bytes.CutPrefix(text, []byte("\u2013"))
}

// plain respells a number with a hyphen, a decimal point and no grouping. It returns nil if the marks are misplaced.
func (f numberFormat) plain(text []byte) []byte {
	other, grouping := []byte(","), groupedByCommas
	if f.comma {
		other, grouping = []byte("."), groupedByPoints
	}
	if bytes.Contains(text, other) {
		if !f.grouped || !grouping.Match(text) {
			return nil
		}
		text = bytes.ReplaceAll(text, other, nil)
	}
	if unsigned, found := cutMinusSign(text); found {
		text = append([]byte("-"), unsigned...)
	}
	if f.comma {
		text = bytes.Replace(text, []byte(","), []byte("."), 1)
	}
	return text
}

// truthValue reads true as 1 and false as 0.
func truthValue(word string) (float64, bool) {
	if strings.EqualFold(word, "true") {
		return 1, true
	}
	return 0, strings.EqualFold(word, "false")
}
