package network

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/tickloop/tickloop/internal/sock"
)

// Port zero and Dial take ports from Linux's range, in turn.
const (
	firstEphemeralPort = 32768
	lastEphemeralPort  = 60999
)

// A protocol is TCP or UDP. Each has its own port numbers.
type protocol uint8

const (
	tcp protocol = iota
	udp
)

// matches reports whether network is one of package net's names for p.
func (p protocol) matches(network string) bool {
	version, ok := strings.CutPrefix(network, [...]string{"tcp", "udp"}[p])
	return ok && (version == "" || version == "4" || version == "6")
}

func (p protocol) addr(ap netip.AddrPort) net.Addr {
	if p == tcp {
		return net.TCPAddrFromAddrPort(ap)
	}
	if !ap.Addr().Is4() {
		return net.UDPAddrFromAddrPort(ap)
	}
	// Every datagram needs one of these, so it shares an allocation with its IP.
	both := &struct {
		addr net.UDPAddr
		ip   [4]byte
	}{ip: ap.Addr().As4()}
	both.addr = net.UDPAddr{IP: both.ip[:], Port: int(ap.Port())}
	return &both.addr
}

type portKey uint32

func (p protocol) key(port uint16) portKey { return portKey(p)<<16 | portKey(port) }

// A binding is the address and port that a socket is bound to.
type binding struct {
	protocol  protocol
	addr      netip.AddrPort
	dualStack bool // the address is [::], and takes IPv4 as well
	reusePort bool
	listener  *listener
	packet    *packet
}

func (b *binding) covers(ip netip.Addr) bool {
	own := b.addr.Addr()
	return b.dualStack || own == ip || own.IsUnspecified() && own.Is4() == ip.Is4()
}

func (b *binding) conflicts(other *binding) bool {
	return (b.covers(other.addr.Addr()) || other.covers(b.addr.Addr())) && (!b.reusePort || !other.reusePort)
}

// bindAddress takes an address as a user wrote it, and fails as package net does.
func (st *Stack) bindAddress(p protocol, network, address string, opts sock.Options) (*binding, error) {
	addr, err := st.parse(p, network, address)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	b := &binding{protocol: p, addr: addr, reusePort: opts.ReusePort}
	if addr.Addr().IsUnspecified() && !strings.ContainsAny(network, "46") {
		b.addr, b.dualStack = netip.AddrPortFrom(netip.IPv6Unspecified(), addr.Port()), true
	}
	if err := st.bind(b); err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: p.addr(addr), Err: os.NewSyscallError("bind", err)}
	}
	return b, nil
}

func (st *Stack) parse(p protocol, network, address string) (none netip.AddrPort, err error) {
	switch {
	case network == "unixgram" || network == "unixpacket":
		return none, errUnixMessages
	case !p.matches(network):
		return none, net.UnknownNetworkError(network)
	case address == "":
		address = ":0"
	}
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return none, err
	}
	port, err := net.LookupPort(network, service)
	if err != nil {
		return none, err
	}
	ips := []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}
	if host != "" {
		ips, err = st.resolve(host)
		if err != nil {
			return none, err
		}
	}
	for _, ip := range ips {
		if ip.Is4() && !strings.HasSuffix(network, "6") || ip.Is6() && !strings.HasSuffix(network, "4") {
			return netip.AddrPortFrom(ip, uint16(port)), nil
		}
	}
	return none, &net.AddrError{Err: "no suitable address found", Addr: host}
}

// bind enters b in the table, and gives it a port if it has none.
func (st *Stack) bind(b *binding) error {
	ip, port := b.addr.Addr(), b.addr.Port()
	if !ip.IsUnspecified() && !ip.IsLoopback() && ip != st.node.ip {
		return syscall.EADDRNOTAVAIL
	}
	if port == 0 {
		port = st.freePort(b.protocol)
	}
	key := b.protocol.key(port)
	if port == 0 || slices.ContainsFunc(st.ports[key], b.conflicts) {
		return syscall.EADDRINUSE
	}
	b.addr, st.ports[key] = netip.AddrPortFrom(ip, port), append(st.ports[key], b)
	return nil
}

// freePort returns zero if there is none.
func (st *Stack) freePort(p protocol) uint16 {
	n := st.node
	for range lastEphemeralPort - firstEphemeralPort + 1 {
		n.lastPort++
		if n.lastPort > lastEphemeralPort {
			n.lastPort = firstEphemeralPort
		}
		if st.ports[p.key(n.lastPort)] == nil {
			return n.lastPort
		}
	}
	return 0
}

func (st *Stack) unbind(b *binding) {
	key := b.protocol.key(b.addr.Port())
	st.ports[key] = slices.DeleteFunc(st.ports[key], func(other *binding) bool { return other == b })
	if len(st.ports[key]) == 0 {
		delete(st.ports, key)
	}
}

// bound returns the binding for the destination of r, or nil. If several share
// the port, the source address chooses among them.
func (st *Stack) bound(p protocol, r *route) *binding {
	all := st.ports[p.key(r.dst.Port())]
	for i := range all {
		if b := all[(i+int(r.from.ID)+int(r.src.Port()))%len(all)]; b.covers(r.dst.Addr()) {
			return b
		}
	}
	return nil
}
