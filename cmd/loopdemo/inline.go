package main

import (
	"encoding/hex"
	"strings"
)

// splitWords appends the words of line, which ends in a newline, to args. It
// follows Redis's rules for quotes, and removes them in place.
func splitWords(args [][]byte, line []byte) ([][]byte, error) {
	for i := 0; i < len(line); i++ {
		if isSpace(line[i]) {
			continue
		}
		start := i
		for strings.IndexByte(" \t\r\n\"'", line[i]) < 0 {
			i++
		}
		word := line[start:i]
		if !isSpace(line[i]) {
			var size int
			word, size = unquote(word, line[i:])
			if size == 0 || !isSpace(line[i+size]) {
				return args, errQuotes
			}
			i += size
		}
		args = append(args, word)
	}
	return args, nil
}

// unquote appends the quoted string that text starts with to word. Its size is zero if it never ends.
func unquote(word, text []byte) (_ []byte, size int) {
	quote := text[0]
	for i := 1; i < len(text)-1; i++ {
		c := text[i]
		switch {
		case c == quote:
			return word, i + 1
		case c == '\\' && quote == '"':
			var n int
			c, n = unescape(text[i+1:])
			i += n
		case c == '\\' && text[i+1] == '\'':
			c = '\''
			i++
		}
		word = append(word, c)
	}
	return word, 0
}

// unescape reads what follows a backslash between double quotes.
func unescape(text []byte) (c byte, size int) {
	if len(text) >= 3 && text[0] == 'x' {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], text[1:3]); err == nil {
			return decoded[0], 3
		}
	}
	if i := strings.IndexByte("abnrt", text[0]); i >= 0 {
		return "\a\b\n\r\t"[i], 1
	}
	return text[0], 1
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }
