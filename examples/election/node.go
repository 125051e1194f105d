package main

import (
	"encoding/binary"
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

// A ballot is what a node must remember across a restart.
type ballot struct {
	term     uint64
	votedFor int // a member's number, from 1; zero for nobody
}

// A disk keeps a node's ballot.
type disk interface {
	load() ballot
	save(ballot)
}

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

// A node is one member of the cluster. It elects a leader as Raft does.
type node struct {
	self    int // its number, from 1
	members []string
	disk    disk
	elected func(term uint64)

	loop   *loop.Loop
	socket *loopnet.PacketConn
	peers  map[int]net.Addr
	timer  *loop.Timer // a leader's next heartbeat, or anyone else's next election

	ballot
	voters map[int]bool // nil unless it is a candidate
	leader bool
}

// start sets the node's callbacks, and returns.
func (nd *node) start(t *loop.Task, n *loopnet.Network) (err error) {
	nd.loop, nd.ballot, nd.peers = t.Loop(), nd.disk.load(), map[int]net.Addr{}
	for i, name := range nd.members {
		ips, err := n.LookupHost(t, name)
		if err != nil {
			return err
		}
		nd.peers[i+1] = net.UDPAddrFromAddrPort(netip.AddrPortFrom(ips[0], port))
	}
	if nd.socket, err = n.ListenPacket("udp", nd.peers[nd.self].String()); err != nil {
		return err
	}
	nd.socket.OnPacket(nd.receive)
	nd.timer = nd.loop.CallLater(nd.electionTimeout(), nd.tick)
	return nil
}

// electionTimeout draws from the loop's generator, so that it replays.
func (nd *node) electionTimeout() time.Duration {
	return minElectionTimeout + time.Duration(nd.loop.Rand().Int64N(int64(minElectionTimeout)))
}

func (nd *node) tick() {
	if nd.leader {
		nd.broadcast(heartbeat)
		nd.timer.Reset(heartbeatInterval)
		return
	}
	nd.commit(ballot{nd.term + 1, nd.self})
	nd.voters = map[int]bool{}
	nd.broadcast(requestVote)
	nd.timer.Reset(nd.electionTimeout())
	nd.countVote(nd.self)
}

func (nd *node) receive(data []byte, _ net.Addr) {
	var m message
	if _, err := binary.Decode(data, binary.BigEndian, &m); err != nil || nd.peers[int(m.From)] == nil || m.Term < nd.term {
		return
	}
	if m.Term > nd.term {
		nd.commit(ballot{term: m.Term})
		nd.becomeFollower()
	}
	switch from := int(m.From); {
	case m.Kind == requestVote && (nd.votedFor == 0 || nd.votedFor == from):
		nd.commit(ballot{nd.term, from})
		nd.becomeFollower()
		nd.send(from, grantVote)
	case m.Kind == grantVote && nd.voters != nil:
		nd.countVote(from)
	case m.Kind == heartbeat:
		nd.becomeFollower()
	}
}

// commit saves b before anybody can hear of it.
func (nd *node) commit(b ballot) {
	nd.disk.save(b)
	nd.ballot = b
}

func (nd *node) becomeFollower() {
	nd.leader, nd.voters = false, nil
	nd.timer.Reset(nd.electionTimeout())
}

// countVote keeps a set of voters, because a datagram may arrive twice.
func (nd *node) countVote(voter int) {
	if nd.voters[voter] = true; len(nd.voters) > len(nd.members)/2 {
		nd.leader, nd.voters = true, nil
		nd.elected(nd.term)
		nd.tick()
	}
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
