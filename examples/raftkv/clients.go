package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	maxLineSize = jsonGrowth*(maxKeySize+maxValueSize) + 1024
	idleTimeout = time.Minute
)

// serveClient answers each line of JSON on c with one line, in order.
func (n *node) serveClient(l *loop.Loop, c *loopnet.Conn) {
	c.SetIdleTimeout(idleTimeout)
	replies := json.NewEncoder(c)
	skipped := 0 // bytes of a line that is too long to keep
	c.OnData(func(data []byte) (consumed int) {
		line, _, complete := bytes.Cut(data, []byte("\n"))
		size := skipped + len(line)
		if !complete {
			if size <= maxLineSize {
				return 0
			}
			skipped = maxLineSize + 1
			return len(data)
		}
		skipped = 0
		lineErr := checkLine(line, size)
		var req request
		err := json.Unmarshal(line, &req) // here, since data is valid only during this call
		c.PauseReading()
		l.Go(func(t *loop.Task) error {
			defer c.ResumeReading()
			var resp response
			if err := cmp.Or(lineErr, err); err != nil {
				resp = failure(codeInvalid, err.Error())
			} else {
				resp = n.do(t, req)
			}
			if replies.Encode(resp) != nil {
				c.Abort()
			}
			return nil
		})
		return len(line) + 1
	})
}

// checkLine refuses a line whose whole size is too large, or which is not Unicode text. Package
// json would turn each bad character into U+FFFD, and so make different keys the same.
func checkLine(line []byte, size int) error {
	switch {
	case size > maxLineSize:
		return fmt.Errorf("the line is longer than %d bytes", maxLineSize)
	case !utf8.Valid(line) || hasLoneSurrogate(line):
		return errors.New("keys and values must be UTF-8")
	}
	return nil
}

// hasLoneSurrogate reports whether JSON text has an escape for half of a UTF-16 pair, without the other half.
func hasLoneSurrogate(text []byte) bool {
	const escapeSize = len(`\ud800`)
	for i := 0; i < len(text); i++ {
		if text[i] != '\\' {
			continue
		}
		first := escapedRune(text[i:])
		if !utf16.IsSurrogate(first) {
			i++ // the next byte may be a backslash, which begins no escape
			continue
		}
		if utf16.DecodeRune(first, escapedRune(text[i+escapeSize:])) == unicode.ReplacementChar {
			return true
		}
		i += 2*escapeSize - 1
	}
	return false
}

// escapedRune returns the value of the \uXXXX that text begins with, or 0 if there is none.
func escapedRune(text []byte) rune {
	digits, found := bytes.CutPrefix(text, []byte(`\u`))
	if !found || len(digits) < 4 {
		return 0
	}
	value, _ := strconv.ParseUint(string(digits[:4]), 16, 16) // 0 if they are not digits
	return rune(value)
}
