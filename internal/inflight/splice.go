package inflight

import (
	"errors"

	"github.com/tickloop/tickloop/internal/sock"
)

// The tracker wraps the kernel's streams, so it passes on what they can do, and counts the bytes.

func (s *countedStream) Descriptor() int   { return s.Stream.(sock.Native).Descriptor() }
func (m *countedMessages) Descriptor() int { return m.Stream.(sock.Native).Descriptor() }

func (s *countedStream) SpliceTo(pipe, limit int) (int, error) {
	n, err := s.Stream.(sock.Splicer).SpliceTo(pipe, limit)
	if err == errors.ErrUnsupported {
		return n, err
	}
	return s.countRead(n, err)
}

func (s *countedStream) SpliceFrom(pipe, size int) (int, error) {
	return s.countWrite(s.Stream.(sock.Splicer).SpliceFrom(pipe, size))
}

func (s *countedStream) SendFile(file, size int) (int, error) {
	return s.countWrite(s.Stream.(sock.Splicer).SendFile(file, size))
}
