package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
)

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

	errNoDescriptors = fmt.Errorf("a simulated network has no descriptors: %w", errors.ErrUnsupported)
	errUnixMessages  = fmt.Errorf("a simulated network has Unix streams only: %w", errors.ErrUnsupported)
)

// A Stack is the sockets of one node, from one boot to its crash.
type Stack struct {
	readyQueue // of the process's first loop

	node  *Node
	ports map[portKey][]*binding
	paths map[string]*listener
	down  bool

	resumedAt     time.Duration // when the host's last stall ended, or zero
	opaquePackets bool          // an opaque packet socket has been opened
}

var _ sock.Stack = (*Stack)(nil)

// Resumed says that the host's stall has just ended.
func (st *Stack) Resumed() { st.resumedAt = st.node.net.agenda.Now() }

func (st *Stack) justResumed() bool {
	return st.resumedAt > 0 && st.resumedAt == st.node.net.agenda.Now()
}

// Listen implements sock.Stack.
func (st *Stack) Listen(network, address string, opts sock.Options) (sock.Listener, error) {
	if network == "unix" {
		return st.listenUnix(address, opts)
	}
	b, err := st.bindAddress(tcp, network, address, opts)
	if err != nil {
		return nil, err
	}
	b.listener = st.newListener(tcp.addr(b.addr))
	b.listener.binding, b.listener.opaque = b, opts.Opaque
	return b.listener, nil
}

// ListenPacket implements sock.Stack.
func (st *Stack) ListenPacket(network, address string, opts sock.Options) (sock.Packet, error) {
	b, err := st.bindAddress(udp, network, address, opts)
	if err != nil {
		return nil, err
	}
	return st.newPacket(b, opts), nil
}

// Dial implements sock.Stack.
func (st *Stack) Dial(network string, remote net.Addr, opts sock.Options) (sock.Stream, error) {
	if path, ok := remote.(*net.UnixAddr); ok {
		return st.dialUnix(network, path, opts)
	}
	r, err := st.routeTo(sock.AddrPort(remote))
	if err != nil {
		return nil, os.NewSyscallError("connect", err)
	}
	b := &binding{protocol: tcp, addr: r.src}
	if udp.matches(network) {
		b.protocol = udp
	}
	if st.bind(b) != nil {
		return nil, os.NewSyscallError("connect", syscall.EADDRNOTAVAIL)
	}
	r.src = b.addr
	if b.protocol == udp {
		return st.newPacket(b, opts).connect(r), nil
	}
	s := st.newStream(r, tcp.addr(r.src), tcp.addr(r.dst))
	s.binding, s.opaque = b, opts.Opaque
	s.connect()
	return s, nil
}

// routeTo returns the route to dst, with a source port of zero.
func (st *Stack) routeTo(dst netip.AddrPort) (route, error) {
	ip, src, to := dst.Addr(), st.node.ip, st.node
	switch {
	case !ip.IsValid() || ip == netip.IPv4Unspecified():
		ip, src = loopback4, loopback4
	case ip == netip.IPv6Unspecified() || ip == netip.IPv6Loopback():
		ip, src = netip.IPv6Loopback(), netip.IPv6Loopback()
	case ip.IsLoopback():
		src = loopback4
	default:
		to = st.node.net.nodeAt(ip)
		if to == nil {
			return route{}, syscall.ENETUNREACH
		}
	}
	return route{st.node.linkTo(to), netip.AddrPortFrom(src, 0), netip.AddrPortFrom(ip, dst.Port())}, nil
}

// Lookup implements sock.Stack. It takes no time, and no fault touches it.
func (st *Stack) Lookup(_, host string, done func([]netip.Addr, error)) (cancel func()) {
	done(st.resolve(host))
	return func() {}
}

func (st *Stack) resolve(host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip.Unmap()}, nil
	}
	if Canonical(host) == "localhost" {
		return []netip.Addr{loopback4, netip.IPv6Loopback()}, nil
	}
	if node := st.node.net.Node(host); node != nil {
		return []netip.Addr{node.ip}, nil
	}
	return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
}

// AdoptStream implements sock.Stack. It always fails.
func (*Stack) AdoptStream(*os.File) (sock.Stream, error) { return nil, errNoDescriptors }

// AdoptListener implements sock.Stack. It always fails.
func (*Stack) AdoptListener(*os.File) (sock.Listener, error) { return nil, errNoDescriptors }

// AdoptPacket implements sock.Stack. It always fails.
func (*Stack) AdoptPacket(*os.File) (sock.Packet, error) { return nil, errNoDescriptors }

func (*listener) File() (*os.File, error) { return nil, errNoDescriptors }

// Unix addresses are names in a table of the stack's, and no file is made.

func (st *Stack) listenUnix(path string, opts sock.Options) (sock.Listener, error) {
	addr := &net.UnixAddr{Net: "unix", Name: path}
	if st.paths[path] != nil {
		return nil, &net.OpError{Op: "listen", Net: "unix", Addr: addr, Err: os.NewSyscallError("bind", syscall.EADDRINUSE)}
	}
	ln := st.newListener(addr)
	ln.path, ln.opaque, st.paths[path] = path, opts.Opaque, ln
	return ln, nil
}

func (st *Stack) dialUnix(network string, remote *net.UnixAddr, opts sock.Options) (sock.Stream, error) {
	ln := st.paths[remote.Name]
	switch {
	case network != "unix":
		return nil, errUnixMessages
	case ln == nil && strings.HasPrefix(remote.Name, "@"):
		return nil, os.NewSyscallError("connect", syscall.ECONNREFUSED)
	case ln == nil:
		return nil, os.NewSyscallError("connect", syscall.ENOENT)
	case ln.full():
		return nil, os.NewSyscallError("connect", syscall.EAGAIN)
	}
	s := st.newStream(route{link: st.node.linkTo(st.node)}, &net.UnixAddr{Net: "unix"}, remote)
	s.listener, s.opaque = ln, opts.Opaque
	s.connect()
	return s, nil
}
