package main

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// A config describes one node.
type config struct {
	id            uint64
	peers         []string // the Raft address of node i+1, including this one
	dir           string
	clientAddr    string // optional
	httpAddr      string // optional
	snapshotEvery uint64
	descriptors   int // how many files the process may have open, or 0 for any number
	log           *slog.Logger
}

func (c config) validate() error {
	switch {
	case slices.Contains(c.peers, ""):
		return errors.New("-peers needs an address for every node")
	case c.id < 1 || c.id > uint64(len(c.peers)):
		return fmt.Errorf("-id is %d, but must be from 1 to %d", c.id, len(c.peers))
	case c.dir == "":
		return errors.New("-dir is required")
	case c.snapshotEvery == 0:
		return errors.New("-snapshot-every must be positive")
	}
	return nil
}

// serve runs the node until t is cancelled or something fails. Any error from the disk
// ends it, since only recovery can tell what the log then holds.
func (n *node) serve(t *loop.Task, network *loopnet.Network) error {
	if err := n.validate(); err != nil {
		return err
	}
	limits, err := n.connLimits()
	if err != nil {
		return err
	}
	// Listening comes first, so that a second copy of this node fails before it touches the log.
	peers, err := network.Listen("tcp", n.peers[n.id-1],
		loopnet.WithMaxConns(limits.peers), loopnet.WithReceiveLimit(frameHeaderSize+maxMessageSize))
	if err != nil {
		return err
	}
	defer peers.Close()
	if err := n.restore(t); err != nil {
		return err
	}
	defer n.wal.close()
	peers.OnAccept(n.receiveFrom)

	if n.clientAddr != "" {
		clients, err := network.Listen("tcp", n.clientAddr, loopnet.WithMaxConns(limits.clients), loopnet.WithReceiveLimit(2*maxLineSize))
		if err != nil {
			return err
		}
		defer clients.Close()
		clients.OnAccept(func(c *loopnet.Conn) { n.serveClient(t.Loop(), c) })
	}
	for i, addr := range n.peers {
		if id := uint64(i + 1); id != n.id {
			link, stop := n.connect(network, addr)
			defer stop()
			n.links[id] = link
		}
	}
	return t.Group(func(g *loop.Group) error {
		if n.httpAddr != "" {
			g.Go(func(t *loop.Task) error { return n.serveHTTP(t, limits.clients) })
		}
		t.SetName("raft")
		return n.run(t)
	})
}
