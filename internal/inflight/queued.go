package inflight

import "github.com/tickloop/tickloop/internal/sock"

// Queued counts what has reached the peer's socket as acknowledged, for the reason that Delivered gives.
func (s *countedStream) Queued() sock.Queued {
	q := s.Stream.Queued()
	if peer := s.peer; peer != nil && !peer.closed {
		q.Unacknowledged = max(0, s.written-peer.read-int64(peer.Stream.Queued().Unread))
	}
	return q
}
