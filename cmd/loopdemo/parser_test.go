package main

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

// parseAll describes the requests in input, which arrives step bytes at a time.
func parseAll(input []byte, step int) string {
	var p parser
	var text strings.Builder
	data := bytes.Clone(input)
	for start, end := 0, 0; end < len(data); {
		for end = min(end+step, len(data)); start < end; {
			args, size, err := p.parse(nil, data[start:end:end])
			if err != nil {
				return text.String() + err.Error()
			}
			if size == 0 {
				break
			}
			fmt.Fprintf(&text, "%q", args)
			start += size
		}
	}
	return text.String()
}

var parserCases = []struct{ input, want string }{
	{"*2|$3|GET|$0||*1|$2|||", `["GET" ""]["\r\n"]`},
	{"*0|*-1||  \t\n", "[][][][]"},
	{"*2|$3|GET|$1|", ""},
	{"PING\n SET  a\tb |", `["PING"]["SET" "a" "b"]`},
	{`"a b" 'c d' e"f g" "" ''|`, `["a b" "c d" "ef g" "" ""]`},
	{`"\x41\x4g\n\"\\\q" '\'\n"'|`, `["Ax4g\n\"\\q" "'\\n\""]`},
	{`"a|`, "unbalanced quotes in request"},
	{`'a'b|`, "unbalanced quotes in request"},
	{`"a\` + "\n", "unbalanced quotes in request"},
	{"*x", "invalid multibulk length"},
	{"*|", "invalid multibulk length"},
	{"*1\n", "invalid multibulk length"},
	{"*1\rx", "invalid multibulk length"},
	{"*65537|", "invalid multibulk length"},
	{"*" + strings.Repeat("1", 30), "invalid multibulk length"},
	{"*1|:1|", "expected '$', got ':'"},
	{"*1|$-1|", "invalid bulk length"},
	{"*1|$01|", "invalid bulk length"},
	{"*1|$9223372036854775807|", "invalid bulk length"},
	{"*1|$18446744073709551617|", "invalid bulk length"},
	{"*1|$1|abc", "expected CRLF after bulk data"},
}

func TestParser(t *testing.T) {
	for _, c := range parserCases {
		input := []byte(crlf(c.input))
		for step := 1; step <= len(input); step++ {
			if got := parseAll(input, step); got != c.want {
				t.Errorf("%q in steps of %d: got %s, want %s", input, step, got, c.want)
			}
		}
	}
}

func TestSizeLimitsAreExact(t *testing.T) {
	array := func(size int) string {
		length := size - len(crlf("*2|$1|a|$1234567||"))
		return crlf("*2|$1|a|$"+strconv.Itoa(length)+"|") + strings.Repeat("x", length) + "\r\n"
	}
	inline := func(size int) string { return strings.Repeat("x", size-1) + "\n" }
	for _, c := range []struct {
		input string
		size  int
		err   error
	}{
		{array(maxFrame), maxFrame, nil},
		{array(maxFrame + 1), 0, errBulkLength},
		{inline(maxInline), maxInline, nil},
		{inline(maxInline + 1), 0, errInlineSize},
	} {
		_, size, err := new(parser).parse(nil, []byte(c.input))
		testutil.Equal(t, size, c.size)
		testutil.Equal(t, err, c.err)
	}
}

// A parser that began again at each byte would take ten billion steps here, and time the test out.
func TestTricklingRequestIsNotRescanned(t *testing.T) {
	input := crlf("*65536|" + strings.Repeat("$1|x|", maxArgs))
	testutil.Equal(t, strings.Count(parseAll([]byte(input), 1), `"x"`), maxArgs)
}

func FuzzParser(f *testing.F) {
	for i, c := range parserCases {
		f.Add([]byte(crlf(c.input)), uint8(i%3))
	}
	f.Fuzz(func(t *testing.T, input []byte, step uint8) {
		if whole, split := parseAll(input, len(input)), parseAll(input, int(step)+1); whole != split {
			t.Fatalf("whole: %s\nsplit: %s", whole, split)
		}

		words := bytes.Split(input[:min(len(input), maxArgs-1)], []byte(" "))
		var request encoder
		request.array(len(words))
		for _, word := range words {
			request.bulk(word)
		}
		testutil.Equal(t, parseAll(request, int(step)+1), fmt.Sprintf("%q", words))
	})
}
