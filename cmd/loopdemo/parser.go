package main

import (
	"bytes"
	"errors"
	"math"
)

// The limits of one request.
const (
	maxFrame  = 8 << 20  // bytes, as an array
	maxArgs   = 1 << 16  // elements of an array
	maxInline = 64 << 10 // bytes, as a line
)

// Redis's own words for a request that cannot be framed.
var (
	errArrayLength = errors.New("invalid multibulk length")
	errBulkLength  = errors.New("invalid bulk length")
	errBulkEnd     = errors.New("expected CRLF after bulk data")
	errInlineSize  = errors.New("too big inline request")
	errQuotes      = errors.New("unbalanced quotes in request")
)

// A parser frames one connection's requests. It remembers how far it got in an
// unfinished one, so that a request that trickles in is not scanned over and over.
type parser struct {
	checked int // bytes
	missing int // elements of the array, after those bytes
}

// parse appends the words of the first request in data to args, and returns the
// request's size. There may be no words. They point into data, which parse may
// change. A size of zero means: ignore them, and call again when data has grown.
func (p *parser) parse(args [][]byte, data []byte) (_ [][]byte, size int, err error) {
	if data[0] != '*' {
		return p.parseInline(args, data)
	}
	resumed := p.checked > 0
	if !resumed {
		count, n, ok := parseHeader(data)
		if !ok || count > maxArgs {
			return args, 0, errArrayLength
		}
		if n == 0 {
			return args, 0, nil
		}
		p.checked, p.missing = n, int(max(count, 0))
	}
	words := args
	for ; p.missing > 0; p.missing-- {
		word, n, err := parseBulk(data[p.checked:], maxFrame-p.checked)
		if n == 0 {
			return words, 0, err
		}
		words = append(words, word)
		p.checked += n
	}
	size, p.checked = p.checked, 0
	if resumed { // the earlier words have moved since
		return p.parse(args, data)
	}
	return words, size, nil
}

// parseBulk reads "$5\r\nhello\r\n", which must fit in room. Its size is zero if it is unfinished.
func parseBulk(data []byte, room int) (word []byte, size int, err error) {
	if len(data) == 0 {
		return nil, 0, nil
	}
	if data[0] != '$' {
		return nil, 0, errors.New("expected '$', got '" + string(data[:1]) + "'")
	}
	length, start, ok := parseHeader(data)
	if ok && start == 0 {
		return nil, 0, nil
	}
	if !ok || length < 0 || length > int64(room-start-2) {
		return nil, 0, errBulkLength
	}
	switch end := start + int(length); {
	case len(data) < end+2:
		return nil, 0, nil
	case data[end] != '\r' || data[end+1] != '\n':
		return nil, 0, errBulkEnd
	default:
		return data[start:end], end + 2, nil
	}
}

// parseHeader reads a type byte, a number and "\r\n". Its size is zero if it is unfinished.
func parseHeader(data []byte) (n int64, size int, ok bool) {
	const longest = len("*-9223372036854775808")
	end := 1
	for end < len(data) && end < longest && (data[end]-'0' <= 9 || data[end] == '-') {
		end++
	}
	if end+1 >= len(data) {
		return 0, 0, end == len(data) || data[end] == '\r'
	}
	n, ok = parseInt(data[1:end])
	return n, end + 2, ok && data[end] == '\r' && data[end+1] == '\n'
}

// parseInt is as strict as Redis: no plus sign, no leading zero.
func parseInt(text []byte) (n int64, ok bool) {
	negative := len(text) > 1 && text[0] == '-'
	digits, limit := text, uint64(math.MaxInt64)
	if negative {
		digits, limit = text[1:], limit+1
	}
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && len(text) > 1 {
		return 0, false
	}
	var magnitude uint64
	for _, c := range digits {
		if c-'0' > 9 {
			return 0, false
		}
		magnitude = 10*magnitude + uint64(c-'0')
	}
	if negative {
		return -int64(magnitude), magnitude <= limit
	}
	return int64(magnitude), magnitude <= limit
}

func (p *parser) parseInline(args [][]byte, data []byte) (_ [][]byte, size int, err error) {
	end := bytes.IndexByte(data[p.checked:min(len(data), maxInline)], '\n')
	switch {
	case end >= 0:
		size, p.checked = p.checked+end+1, 0
		args, err = splitWords(args, data[:size])
		return args, size, err
	case len(data) >= maxInline:
		return args, 0, errInlineSize
	default:
		p.checked = len(data)
		return args, 0, nil
	}
}
