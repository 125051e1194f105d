package main

import (
	"math"
	"slices"
	"strconv"
	"time"
)

// A keywordBuffer is longer than any command or option.
type keywordBuffer [8]byte

// lower returns as much of word as fits, in lower case, without allocating.
func (buf *keywordBuffer) lower(word []byte) []byte {
	word = buf[:copy(buf[:], word)]
	for i, c := range word {
		if 'A' <= c && c <= 'Z' {
			word[i] += 'a' - 'A'
		}
	}
	return word
}

type setOptions struct {
	ifAbsent, ifPresent bool
	millis              int64 // zero for no expiry
}

// parseSetOptions reads [NX | XX] [EX seconds | PX milliseconds], in any order.
func parseSetOptions(args [][]byte, now func() time.Time) (o setOptions, err error) {
	var buf keywordBuffer
	var amount []byte
	var unit int64 // in milliseconds
	for i := 0; i < len(args); i++ {
		switch option, last := buf.lower(args[i]), i == len(args)-1; {
		case string(option) == "nx" && !o.ifPresent:
			o.ifAbsent = true
		case string(option) == "xx" && !o.ifAbsent:
			o.ifPresent = true
		case string(option) == "ex" && unit != 1 && !last:
			i++
			amount, unit = args[i], 1000
		case string(option) == "px" && unit != 1000 && !last:
			i++
			amount, unit = args[i], 1
		default:
			return o, errSyntax
		}
	}
	if unit == 0 {
		return o, nil
	}
	n, ok := parseInt(amount)
	if !ok {
		return o, errInteger
	}
	if n <= 0 || n > maxMillis(now())/unit {
		return o, errorReply("ERR invalid expire time in 'set' command")
	}
	o.millis = n * unit
	return o, nil
}

// parseTimeout reads seconds, which may have a fraction. Zero means never.
func parseTimeout(text []byte, now time.Time) (time.Duration, error) {
	switch seconds, err := strconv.ParseFloat(string(text), 64); {
	case err != nil || math.IsNaN(seconds) || slices.Contains(text, '_'):
		return 0, errorReply("ERR timeout is not a float or out of range")
	case seconds < 0:
		return 0, errorReply("ERR timeout is negative")
	case seconds*1e3 > float64(maxMillis(now)):
		return 0, errorReply("ERR timeout is out of range")
	case seconds == 0 || seconds*1e9 >= math.MaxInt64:
		return 0, nil
	default:
		return max(time.Duration(math.Round(seconds*1e9)), time.Millisecond), nil
	}
}

// maxMillis is the longest time that Redis accepts: its end must fit in Unix milliseconds.
func maxMillis(now time.Time) int64 { return math.MaxInt64 - now.UnixMilli() }
