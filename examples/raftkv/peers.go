package main

import (
	"errors"
	"io"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	maxMessageSize = 32 << 20 // enough for the snapshot of a full store
	maxUnsent      = 4 << 20  // to one peer; while there is more, messages are dropped
	dialTimeout    = 2 * electionTicks * tickInterval
	redialDelay    = 2 * tickInterval
)

// A link carries messages to one peer, which answers on a link of its own.
// It drops what it cannot send, as Raft sends again.
type link struct {
	addr string
	conn *loopnet.Conn // nil while it is not connected
	buf  []byte
}

// keepConnected dials the peer, and again whenever the connection ends, until t is cancelled.
func (l *link) keepConnected(t *loop.Task, network *loopnet.Network) error {
	t.SetName("link to " + l.addr)
	for {
		if conn, err := network.Dial(t, "tcp", l.addr, loopnet.WithDialTimeout(dialTimeout)); err == nil {
			l.conn = conn
			_, _ = conn.Read(make([]byte, 1)) // the peer never writes, so this waits for the end
			l.conn = nil
			conn.Abort()
		}
		if err := t.Sleep(redialDelay); err != nil {
			return err
		}
	}
}

// send queues m without waiting, and reports whether it could.
func (l *link) send(m *raftpb.Message) bool {
	if l == nil || l.conn == nil || l.conn.Buffered() > maxUnsent {
		return false
	}
	var err error
	l.buf, err = appendFrame(l.buf[:0], m)
	return err == nil && l.conn.Send(l.buf) == nil
}

func (n *node) send(messages []*raftpb.Message) {
	for _, m := range messages {
		outcome := raft.SnapshotFinish
		if !n.links[m.GetTo()].send(m) {
			outcome = raft.SnapshotFailure
			n.raft.ReportUnreachable(m.GetTo())
		}
		if m.GetType() == raftpb.MsgSnap { // Raft sends that peer no entries until it hears this
			n.raft.ReportSnapshot(m.GetTo(), outcome)
		}
	}
}

// receiveFrom passes the messages on a peer's connection to the Raft task.
func (n *node) receiveFrom(c *loopnet.Conn) {
	c.OnData(func(data []byte) (consumed int) {
		m, size, err := parseFrame(data)
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF): // the rest is still to come
		case err != nil:
			n.log.Warn("closing a peer's connection", "from", c.RemoteAddr(), "err", err)
			c.Abort()
		case m.GetTo() != n.id:
			n.log.Warn("closing a peer's connection: the nodes' -peers differ", "from", c.RemoteAddr())
			c.Abort()
		default:
			_ = n.inbox.TrySend(m) // a full inbox drops it
		}
		return size
	})
}
