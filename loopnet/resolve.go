package loopnet

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/tickloop/tickloop/loop"
)

// LookupHost returns the addresses of host, from Go's resolver. Look-ups run on
// goroutines of their own, so they never delay helper jobs. Up to 64 run at a time,
// and 65,536 more can be queued. A fake clock does not jump while one is in flight.
func (n *Network) LookupHost(t *loop.Task, host string) ([]netip.Addr, error) {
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
