package network

import "github.com/tickloop/tickloop/internal/container"

const (
	maxSmallMessage  = 4 << 10 // bytes of capacity
	maxSpareMessages = 1 << 14
	// maxLargeSpareBytes has room for several streams' full windows.
	maxLargeSpareBytes = 8 * maxWindow
)

// spareMessages keeps used messages for reuse. The large ones are apart, so that a small
// message that waits to be read never holds a large buffer.
type spareMessages struct {
	small, large container.FreeList[*message]
	largeBytes   int
}

// spareMessage returns a message that is likely to have room for size bytes.
func (n *Net) spareMessage(size int) *message {
	s := &n.spare
	if size <= maxSmallMessage {
		if m, ok := s.small.Get(); ok {
			return m
		}
	} else if m, ok := s.large.Get(); ok {
		s.largeBytes -= cap(m.data)
		return m
	}
	m := new(message)
	m.delivery.Fire = func() { n.deliverDatagram(m) }
	return m
}

func (n *Net) recycle(m *message) {
	switch s, size := &n.spare, cap(m.data); {
	case size <= maxSmallMessage:
		s.small.Put(m, maxSpareMessages)
	case s.largeBytes+size <= maxLargeSpareBytes && s.large.Put(m, maxSpareMessages):
		s.largeBytes += size
	}
}
