package soak_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
)

const (
	longestStream = 1 << 20
	// A stream whose first byte is firstReset or more ends with a reset.
	firstReset = 192
)

var randomBytes = func() []byte {
	b := make([]byte, 256+longestStream)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return b
}()

// newStream returns size bytes. The first determines the rest, so that any party can check them.
func newStream(first byte, size int) []byte {
	return append([]byte{first}, randomBytes[first:][:size-1]...)
}

// A receiver is an io.Writer that fails unless it is given a stream, in order.
type receiver struct {
	first    byte
	received int
}

func (r *receiver) Write(p []byte) (int, error) {
	rest := p
	if r.received == 0 && len(p) > 0 {
		r.first, r.received, rest = p[0], 1, p[1:]
	}
	if len(rest) > 0 && !bytes.HasPrefix(randomBytes[r.first:][r.received-1:], rest) {
		return 0, fmt.Errorf("stream %d is damaged in the %d bytes from %d on", r.first, len(rest), r.received)
	}
	r.received += len(rest)
	return len(p), nil
}

func (r *receiver) orderly() bool { return r.first < firstReset }
