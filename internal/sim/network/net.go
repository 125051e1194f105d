// Package network is a seeded network of simulated sockets. It is a world's side of package sock.
//
// A Net holds Nodes and the links between them. Each boot of a node has a Stack of its own.
package network

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"net/netip"
	"strings"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/seeded"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// A Net carries messages between nodes.
type Net struct {
	// These apply between two different nodes, and may change at any time.
	Latency     Span
	Duplication float64

	// OnSend, if it is not nil, is called when a program has sent bytes to another node.
	OnSend func(from, to *Node)

	loss     float64
	timeouts bool
	windows  windows

	agenda *agenda.Agenda
	log    *trace.Log
	key    seeded.Key
	nodes  []*Node
	names  map[string]*Node
	spare  spareMessages
	lastID uint64
}

// A Span is a range of durations, which includes both ends.
type Span struct{ Min, Max time.Duration }

// Draw returns a uniformly distributed duration from the range.
func (s Span) Draw(r *rand.Rand) time.Duration {
	return s.Min + time.Duration(r.Uint64N(uint64(s.Max-s.Min)+1))
}

// New returns a network with no nodes, latency or faults. All its draws derive from key.
func New(a *agenda.Agenda, log *trace.Log, key seeded.Key) *Net {
	const forWindows = maxNodes // the keys below it are the nodes'
	return &Net{agenda: a, log: log, key: key, names: map[string]*Node{}, timeouts: true, windows: drawWindows(key.Child(forWindows).Rand())}
}

// SetLatency gives one direction a latency of its own.
func (n *Net) SetLatency(from, to *Node, latency Span) { from.linkTo(to).latency = &latency }

// SetLoss sets the probability that a message between two different nodes is lost.
func (n *Net) SetLoss(p float64) {
	wasTotal := n.loss == 1
	n.loss = p
	if wasTotal != (p == 1) {
		n.updateAllTimeouts()
	}
}

// Cut stops all that travels from one node to another.
func (n *Net) Cut(from, to *Node) { from.linkTo(to).change(func(l *link) { l.cut = true }) }

// Heal undoes Cut.
func (n *Net) Heal(from, to *Node) { from.linkTo(to).change(func(l *link) { l.cut = false }) }

func (n *Net) recordLink(kind trace.Kind, from, to *Node) {
	n.log.Record(n.log.New(n.agenda.Now(), kind, from.ID, to.ID))
}

func (n *Net) noteSend(r *route) {
	if n.OnSend != nil && r.from != r.to {
		n.OnSend(r.from, r.to)
	}
}

// A route is where a message comes from and goes to. A Unix socket's has no addresses.
type route struct {
	*link
	src, dst netip.AddrPort
}

func (r *route) reverse() route { return route{r.to.linkTo(r.from), r.dst, r.src} }

// Nodes are numbered through 10.0.0.0/8, from 10.0.0.1.
const (
	firstAddress = 10<<24 + 1
	maxNodes     = 1<<24 - 2
)

// A Node is a machine on the network. It outlives its crashes.
type Node struct {
	// ID counts the nodes from zero, and is the host's number in the log.
	ID       int32
	lastPort uint16

	// Every message uses these. They stay together, as a large world is bound by cache misses.
	net           *Net
	links         map[int32]*link // from this node, by the other's ID; made at first use
	stack         *Stack          // nil while it is down
	inFlight      int             // the total cost of its datagrams that are in flight
	latestArrival time.Duration   // of the message that another node sent to it last
	ip            netip.Addr

	name    string
	rand    *rand.Rand              // for where reads stop, and what a crash drops
	streams container.List[*stream] // those that are open, or still have something to send
	held    container.List[*stream] // streams of other nodes that wait for it to boot
}

// AddNode adds a node, which is down. It fails if name could not resolve to it.
func (n *Net) AddNode(name string) (*Node, error) {
	key := Canonical(name)
	switch _, err := netip.ParseAddr(name); {
	case key == "":
		return nil, errors.New("the name is empty")
	case err == nil:
		return nil, errors.New("the name is an IP address")
	case key == "localhost" || n.names[key] != nil:
		return nil, errors.New("the name is taken")
	case len(n.nodes) == maxNodes:
		return nil, errors.New("no address is left")
	}
	node := &Node{ID: n.log.AddHost(name), name: name, net: n, links: map[int32]*link{}, lastPort: lastEphemeralPort}
	node.rand = rand.New(n.key.Child(uint64(node.ID)).Timed(n.agenda))
	var ip [4]byte
	binary.BigEndian.PutUint32(ip[:], firstAddress+uint32(node.ID))
	node.ip = netip.AddrFrom4(ip)
	n.nodes, n.names[key] = append(n.nodes, node), node
	return node, nil
}

// Node returns the node that name resolves to, or nil.
func (n *Net) Node(name string) *Node { return n.names[Canonical(name)] }

// Canonical returns the form in which names are compared. As in DNS, letter case and a final dot do not count.
func Canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

func (n *Net) nodeAt(ip netip.Addr) *Node {
	if !ip.Is4() {
		return nil
	}
	bytes := ip.As4()
	if i := binary.BigEndian.Uint32(bytes[:]) - firstAddress; i < uint32(len(n.nodes)) {
		return n.nodes[i]
	}
	return nil
}

// Boot gives a node a new stack, after a Crash or a Kill. After a Crash it knows nothing of
// the earlier connections, and answers their segments with a reset. The stack calls wake when one of its sockets becomes ready.
func (n *Node) Boot(wake func()) *Stack {
	crashed := n.stack == nil
	n.stack = &Stack{node: n, readyQueue: readyQueue{wake: wake}, ports: map[portKey][]*binding{}, paths: map[string]*listener{}}
	if !crashed {
		return n.stack
	}
	for s := range n.streams.All() {
		switch peer := s.peer; {
		case peer == nil || peer.reset:
		case !peer.established: // it is still repeating its part of the handshake
			s.answerWithReset()
		case !peer.closed:
			peer.advise(adviceForgotten)
		}
		s.retireIfDone()
	}
	retransmit(&n.held)
	n.updatePeersTimeouts()
	return n.stack
}

// Kill closes the sockets of a node that is up, as the kernel does when a process
// dies. The node stays up, with an empty stack that refuses whatever arrives.
func (n *Node) Kill() {
	for s := range n.streams.All() {
		if s.hasWrapper() {
			s.outlivesKill = true
		} else if !s.closed {
			_ = s.Close() // it cannot fail
		}
	}
	n.stack.down, n.stack = true, &Stack{node: n}
}

// Crash takes down a node that is up. Its sockets can still be called, but reach nobody.
func (n *Node) Crash() {
	n.stack.down, n.stack = true, nil
	for s := range n.streams.All() {
		s.closeLocal()
		s.reset = s.peer != nil
		s.stopRetransmitting()
		s.dropLaterPieces()
	}
	n.updatePeersTimeouts()
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A message is a datagram, or a segment of a stream.
type message struct {
	route
	data []byte
	id   uint64
	sum  uint32
	kind trace.Message

	// Only for a datagram:
	wantsError bool // its socket is connected, so a closed port is reported to it
	delivery   agenda.Entry

	// Only for a segment:
	laterPiece bool          // it is part of a large write, and not the first
	due        time.Duration // when it arrives, unless a fault delays it
	taken      int           // bytes that have been read
}

// newMessage copies data, and records that it is sent.
func (n *Net) newMessage(r *route, kind trace.Message, data []byte) *message {
	m := n.spareMessage(len(data))
	n.lastID++
	m.route, m.kind, m.id, m.data, m.taken = *r, kind, n.lastID, append(m.data[:0], data...), 0
	if kind.Plain() {
		m.sum = crc32.Checksum(data, castagnoli)
	}
	n.record(trace.Send, m, trace.NoCause)
	return m
}

func (n *Net) drop(m *message, cause trace.Cause) {
	n.record(trace.Drop, m, cause)
	n.recycle(m)
}

func (n *Net) record(kind trace.Kind, m *message, cause trace.Cause) {
	e := n.log.New(n.agenda.Now(), kind, m.from.ID, m.to.ID)
	e.Message, e.ID, e.Cause = m.kind, m.id, cause
	e.FromPort, e.ToPort = m.src.Port(), m.dst.Port()
	if m.kind.Plain() {
		e.Size, e.Sum = int64(len(m.data)), m.sum
	}
	n.log.Record(e)
}
