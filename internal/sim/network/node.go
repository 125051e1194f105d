package network

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net/netip"
	"strings"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/sim/trace"
	"github.com/tickloop/tickloop/loop"
)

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
	node := &Node{ID: n.log.AddHost(name), net: n, links: map[int32]*link{}, lastPort: lastEphemeralPort}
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

// Boot gives a node a new stack, after a Crash or a Kill. After a Crash it resets the
// earlier connections. The stack calls wake when one of its sockets becomes ready.
func (n *Node) Boot(l *loop.Loop, wake func()) *Stack {
	crashed := n.stack == nil
	n.stack = &Stack{node: n, loop: l, wake: wake, ports: map[portKey][]*binding{}, paths: map[string]*listener{}}
	if !crashed {
		return n.stack
	}
	for s := range n.streams.All() {
		if s.peer != nil && !s.peer.reset {
			s.send(trace.Reset, nil)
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
		if !s.closed {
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
		s.reset = s.peer != nil // Boot sends it
		s.stopRetransmitting()
		s.dropLaterPieces()
	}
	n.updatePeersTimeouts()
}
