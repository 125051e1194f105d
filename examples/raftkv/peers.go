package main

import (
	"errors"
	"io"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/tickloop/tickloop/loopnet"
)

const (
	maxMessageSize = 32 << 20 // enough for the snapshot of a full store
	maxUnsent      = 4 << 20  // to one peer; while there is more, messages are dropped
	dialTimeout    = 2 * electionTicks * tickInterval
	maxRedialDelay = 2 * tickInterval // so that a node which restarts hears the leader before it calls an election
)

// A link carries messages to one peer, which answers on a link of its own.
// It drops what it cannot send, as Raft sends again.
type link struct {
	conn *loopnet.Conn // nil while it is not connected
	buf  []byte
}

// connect keeps a link to the peer at addr, until stop is called.
func (n *node) connect(network *loopnet.Network, addr string) (l *link, stop func()) {
	l = new(link)
	return l, network.Redial("tcp", addr, l.use,
		loopnet.WithDialTimeout(dialTimeout),
		loopnet.WithBackoff(tickInterval, maxRedialDelay),
		loopnet.WithErrorHandler(func(err error) { n.log.Debug("a link to a peer is down", "err", err) }))
}

func (l *link) use(c *loopnet.Conn) {
	l.conn = c
	c.OnClosing(func(error) {
		l.conn = nil
		c.Abort() // what is unsent is stale by now
	})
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
