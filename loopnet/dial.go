package loopnet

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/loop"
)

// attemptDelay is how long Dial waits for one address before it also tries the next.
const attemptDelay = 300 * time.Millisecond

// Dial connects to address, on any network of net.Dial but the raw "ip" ones. If a
// name has several addresses, it tries the next when one fails or has taken
// 300 ms, and keeps the first that connects. If none does, the error is the first one's.
//
// It alternates IPv4 and IPv6 addresses. On a network such as "tcp4" it looks up that family only.
func (n *Network) Dial(t *loop.Task, network, address string, opts ...Option) (*Conn, error) {
	n.inner.MustBeOnLoop()
	if t.Loop() != n.loop {
		panic("loopnet: Dial: the task belongs to another loop")
	}
	if err := t.CheckpointFor(nil); err != nil {
		return nil, err
	}
	d := dialer{origin: n.newOrigin(opts), network: network, address: address}
	d.origin.dialled = address
	c, err := d.dial(t)
	if err != nil && !t.IsCancellation(err) {
		e := wrapError("dial", nil, d.errAddr, err)
		e.Net = network
		return nil, e
	}
	return c, err
}

// DialAsync is Dial for callback style. Cancelling the future abandons the attempt.
func (n *Network) DialAsync(network, address string, opts ...Option) *loop.Future[*Conn] {
	n.inner.MustBeOnLoop()
	opts = slices.Clone(opts)
	return loop.Spawn(n.loop, func(t *loop.Task) (*Conn, error) { return n.Dial(t, network, address, opts...) })
}

// A dialer is one call of Dial.
type dialer struct {
	origin           *origin
	network, address string
	errAddr          net.Addr // the address to name in an error
	attempts         []*Conn  // still connecting
	firstErr         error
}

func (d *dialer) dial(t *loop.Task) (c *Conn, err error) {
	if d.origin.TLS != nil {
		if err := checkStream(d.network); err != nil {
			return nil, err
		}
	}
	if d.origin.DialTimeout == 0 {
		c, err = d.connect(t)
	} else {
		err = t.Timeout(d.origin.DialTimeout, func() error {
			c, err = d.connect(t)
			return err
		})
	}
	if err != nil || d.origin.TLS == nil {
		return c, err
	}
	d.errAddr = c.RemoteAddr()
	if err := c.handshake(t, clientSide, clientConfig(d.origin.TLS, d.address)); err != nil {
		return nil, err
	}
	return c, nil
}

func (d *dialer) connect(t *loop.Task) (*Conn, error) {
	targets, err := d.origin.network.resolve(t, d.network, d.address)
	if err != nil {
		return nil, err
	}
	d.errAddr = targets[0]
	defer func() {
		for _, loser := range d.attempts {
			loser.abort(nil)
		}
	}()
	nextAttempt := t.Loop().After(0)
	for {
		winner, failed := d.poll()
		switch {
		case winner != nil:
			return winner, nil
		case err != nil:
			return nil, err
		case len(targets) > 0 && (len(d.attempts) == 0 || failed || nextAttempt.Ready()):
			if d.start(targets[0]) {
				nextAttempt.Reset(attemptDelay)
			} else {
				nextAttempt.Reset(0)
			}
			targets = targets[1:]
		case len(d.attempts) == 0:
			return nil, d.firstErr
		case len(targets) == 0:
			err = d.wait(t, nil)
		default:
			err = d.wait(t, nextAttempt)
		}
	}
}

func (d *dialer) start(target net.Addr) (started bool) {
	stream, err := d.origin.network.stack.Dial(d.network, target, d.origin.Socket)
	var c *Conn
	if err == nil {
		c, err = d.origin.newConn(stream)
	}
	if err != nil {
		d.fail(target, err)
		return false
	}
	c.phase = connecting
	d.attempts = append(d.attempts, c)
	return true
}

func (d *dialer) fail(target net.Addr, err error) {
	if d.firstErr == nil {
		d.errAddr, d.firstErr = target, err
	}
}

// poll removes the attempts that have finished, and stops at the first that succeeded.
func (d *dialer) poll() (winner *Conn, failed bool) {
	d.attempts = slices.DeleteFunc(d.attempts, func(c *Conn) bool {
		if winner != nil {
			return false
		}
		switch err := c.connected(); err {
		case syscall.EAGAIN:
			return false
		case nil:
			winner = c
		default:
			failed = true
			d.fail(c.RemoteAddr(), err)
			c.abort(nil)
		}
		return true
	})
	return winner, failed
}

// connected returns the result of c's connect, and opens c if it succeeded. While the
// connect is in progress, it returns EAGAIN and watches the socket.
func (c *Conn) connected() error {
	if c.phase != connecting {
		return c.closedError()
	}
	err := c.stream.Connected()
	if err == nil {
		c.phase = open
	} else if err != syscall.EAGAIN {
		return os.NewSyscallError("connect", err)
	}
	c.watch()
	if c.phase == released {
		return c.closedError()
	}
	return err
}

// wait returns when an attempt has finished or alarm has gone off. The alarm may be nil.
func (d *dialer) wait(t *loop.Task, alarm *loop.Alarm) error {
	w := t.Waker()
	for _, c := range d.attempts {
		c.ensureWaits().write.subscribe(w)
		defer c.waits.write.unsubscribe(w)
	}
	if alarm != nil {
		alarm.Subscribe(w)
		defer alarm.Unsubscribe(w)
	}
	return t.Park()
}

// LookupHost returns the addresses of host, from Go's resolver. Look-ups run on
// goroutines of their own, so they never delay helper jobs. Up to 64 run at a time,
// and 65,536 more can be queued. A fake clock does not jump while one is in flight.
func (n *Network) LookupHost(t *loop.Task, host string) ([]netip.Addr, error) {
	n.inner.MustBeOnLoop()
	return n.lookup(t, "ip", host)
}

// lookup is LookupHost for the network "ip", "ip4" or "ip6".
func (n *Network) lookup(t *loop.Task, network, host string) ([]netip.Addr, error) {
	if err := t.CheckpointFor(nil); err != nil {
		return nil, err
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip.Unmap()}, nil
	}
	if host == "" {
		return nil, &net.DNSError{Err: "no such host", IsNotFound: true}
	}
	result, settle := loop.NewPromise[[]netip.Addr](n.loop)
	cancel := n.stack.Lookup(network, host, settle)
	defer cancel()
	return result.Await(t)
}

// resolve returns the addresses to dial, in order.
func (n *Network) resolve(t *loop.Task, network, address string) ([]net.Addr, error) {
	switch network {
	case "unix", "unixgram", "unixpacket":
		return []net.Addr{&net.UnixAddr{Net: network, Name: address}}, nil
	case "tcp", "tcp4", "tcp6", "udp", "udp4", "udp6":
	default:
		return nil, net.UnknownNetworkError(network)
	}
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := net.LookupPort(network, service)
	if err != nil {
		return nil, err
	}
	ips := []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	if host != "" {
		family := "ip" + network[len("tcp"):] // "udp" has the same length
		ips, err = n.lookup(t, family, host)
		if err != nil {
			return nil, err
		}
	}
	if len(ips) == 1 && ips[0] == netip.IPv6Unspecified() { // a host can bind to it and yet have no IPv6 route
		ips = append(ips, netip.IPv4Unspecified())
	}
	var targets []net.Addr
	for _, ip := range inDialOrder(ips, network) {
		if ap := netip.AddrPortFrom(ip, uint16(port)); strings.HasPrefix(network, "tcp") {
			targets = append(targets, net.TCPAddrFromAddrPort(ap))
		} else {
			targets = append(targets, net.UDPAddrFromAddrPort(ap))
		}
	}
	if targets == nil {
		return nil, &net.AddrError{Err: "no suitable address found", Addr: host}
	}
	return targets, nil
}

// inDialOrder keeps the addresses that network allows, and alternates IPv4 and
// IPv6. If one family is unreachable, that then costs only one attemptDelay.
func inDialOrder(ips []netip.Addr, network string) (order []netip.Addr) {
	var families [2][]netip.Addr
	for _, ip := range ips {
		switch {
		case strings.HasSuffix(network, "4") && !ip.Is4(), strings.HasSuffix(network, "6") && ip.Is4():
		case ip.Is4() == ips[0].Is4():
			families[0] = append(families[0], ip)
		default:
			families[1] = append(families[1], ip)
		}
	}
	first, second := families[0], families[1]
	for len(first) > 0 && len(second) > 0 {
		order = append(order, first[0], second[0])
		first, second = first[1:], second[1:]
	}
	return slices.Concat(order, first, second)
}
