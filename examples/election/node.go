package main

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	port              = 7000
	heartbeatInterval = 50 * time.Millisecond
	// A node starts an election when it has heard from no leader for a random time,
	// between minElectionTimeout and twice that.
	minElectionTimeout = 150 * time.Millisecond
)

// A message is one datagram.
type message struct {
	Kind uint8
	From uint8
	Term uint64
}

// The kinds of message.
const (
	requestVote = iota
	grantVote
	heartbeat
)

// A node is one member of the cluster. It elects a leader as Raft does. One task
// does all its work, so it handles no message while its ballot is being saved.
type node struct {
	self    int // its number, from 1
	members []string
	save    func(*loop.Task, ballot) error
	elected func(term uint64)

	loop     *loop.Loop
	socket   *loopnet.PacketConn
	peers    map[int]net.Addr
	deadline time.Time // of a leader's next heartbeat, or anyone else's next election

	ballot
	voters map[int]bool // nil unless it is a candidate
	leader bool
}

// run takes part in elections until t is cancelled, or the disk fails.
func (nd *node) run(t *loop.Task, n *loopnet.Network) error {
	err := nd.start(t, n)
	buffer := make([]byte, binary.Size(message{}))
	for err == nil {
		var size int
		err = t.TimeoutAt(nd.deadline, func() (err error) {
			size, _, err = nd.socket.ReadFrom(buffer)
			return err
		})
		if errors.Is(err, loop.ErrElapsed) {
			err = nd.tick(t)
		} else if err == nil {
			err = nd.receive(t, buffer[:size])
		}
	}
	return err
}

func (nd *node) start(t *loop.Task, n *loopnet.Network) (err error) {
	nd.loop, nd.peers = t.Loop(), map[int]net.Addr{}
	nd.ballot, err = loadBallot(t)
	if err != nil {
		return err
	}
	for i, name := range nd.members {
		ips, err := n.LookupHost(t, name)
		if err != nil {
			return err
		}
		nd.peers[i+1] = net.UDPAddrFromAddrPort(netip.AddrPortFrom(ips[0], port))
	}
	nd.becomeFollower()
	nd.socket, err = n.ListenPacket("udp", nd.peers[nd.self].String())
	return err
}

func (nd *node) tick(t *loop.Task) error {
	if nd.leader {
		nd.sendHeartbeat()
		return nil
	}
	if err := nd.commit(t, ballot{nd.term + 1, nd.self}); err != nil {
		return err
	}
	nd.voters = map[int]bool{}
	nd.broadcast(requestVote)
	nd.postponeElection()
	nd.countVote(nd.self)
	return nil
}

func (nd *node) receive(t *loop.Task, data []byte) error {
	m, ok := nd.decode(data)
	if !ok || m.Term < nd.term {
		return nil
	}
	from, next := int(m.From), nd.ballot
	if m.Term > nd.term {
		next = ballot{term: m.Term}
		nd.becomeFollower()
	}
	grant := m.Kind == requestVote && (next.votedFor == 0 || next.votedFor == from)
	if grant {
		next.votedFor = from
	}
	if err := nd.commit(t, next); err != nil {
		return err
	}
	switch {
	case grant:
		nd.becomeFollower()
		nd.send(from, grantVote)
	case m.Kind == grantVote && nd.voters != nil:
		nd.countVote(from)
	case m.Kind == heartbeat:
		nd.becomeFollower()
	}
	return nil
}

// decode reports whether data is a message from a member.
func (nd *node) decode(data []byte) (m message, ok bool) {
	_, err := binary.Decode(data, binary.BigEndian, &m)
	return m, err == nil && nd.peers[int(m.From)] != nil
}

// commit saves b, if it is new, before anybody can hear of it.
func (nd *node) commit(t *loop.Task, b ballot) error {
	if b == nd.ballot {
		return nil
	}
	if err := nd.save(t, b); err != nil {
		return err
	}
	nd.ballot = b
	return nil
}

func (nd *node) becomeFollower() {
	nd.leader, nd.voters = false, nil
	nd.postponeElection()
}

// postponeElection draws from the loop's generator, so that it replays.
func (nd *node) postponeElection() {
	jitter := time.Duration(nd.loop.Rand().Int64N(int64(minElectionTimeout)))
	nd.deadline = nd.loop.Now().Add(minElectionTimeout + jitter)
}

// countVote keeps a set of voters, because a datagram may arrive twice.
func (nd *node) countVote(voter int) {
	nd.voters[voter] = true
	if len(nd.voters) > len(nd.members)/2 {
		nd.leader, nd.voters = true, nil
		nd.elected(nd.term)
		nd.sendHeartbeat()
	}
}

func (nd *node) sendHeartbeat() {
	nd.broadcast(heartbeat)
	nd.deadline = nd.loop.Now().Add(heartbeatInterval)
}

// broadcast sends in order of member number, because the order of a map would differ from run to run.
func (nd *node) broadcast(kind uint8) {
	for i := range nd.members {
		if i+1 != nd.self {
			nd.send(i+1, kind)
		}
	}
}

// send ignores errors: the protocol treats them as lost datagrams.
func (nd *node) send(to int, kind uint8) {
	data, _ := binary.Append(nil, binary.BigEndian, message{kind, uint8(nd.self), nd.term})
	_ = nd.socket.SendTo(data, nd.peers[to])
}
