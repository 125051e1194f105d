package network

import (
	"net"
	"net/netip"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/sock"
)

// This package uses syscall.Sockaddr and not unix.Sockaddr. On Linux, package unix makes
// an extra system call for each IP address that it decodes, and so for each datagram.

// A fileAddr is the address of a pipe: its file's name.
type fileAddr string

func (fileAddr) Network() string  { return "pipe" }
func (a fileAddr) String() string { return string(a) }

// sockaddrOf converts a TCP, UDP or Unix address. If ipv6 is set, an IPv4 address is mapped to IPv6.
func sockaddrOf(addr net.Addr, ipv6 bool) (syscall.Sockaddr, error) {
	if a, ok := addr.(*net.UnixAddr); ok {
		return &syscall.SockaddrUnix{Name: a.Name}, nil
	}
	return ipSockaddr(sock.AddrPort(addr), ipv6)
}

func ipSockaddr(ap netip.AddrPort, ipv6 bool) (syscall.Sockaddr, error) {
	ip := orUnspecified(ap.Addr(), ipv6)
	if ip.Is4() && !ipv6 {
		return &syscall.SockaddrInet4{Port: int(ap.Port()), Addr: ip.As4()}, nil
	}
	zone, err := zoneIndex(ip.Zone())
	return &syscall.SockaddrInet6{Port: int(ap.Port()), Addr: ip.As16(), ZoneId: uint32(zone)}, err
}

// orUnspecified gives a missing IP, and 0.0.0.0, the meaning that they have in package net: the wildcard of the socket's family.
func orUnspecified(ip netip.Addr, ipv6 bool) netip.Addr {
	switch {
	case ip.IsValid() && ip != netip.IPv4Unspecified():
		return ip
	case ipv6:
		return netip.IPv6Unspecified()
	default:
		return netip.IPv4Unspecified()
	}
}

func zoneIndex(zone string) (int, error) {
	if zone == "" { // the error of Atoi would be allocated for each datagram
		return 0, nil
	}
	if index, err := strconv.Atoi(zone); err == nil {
		return index, nil
	}
	device, err := net.InterfaceByName(zone)
	if err != nil {
		return 0, err
	}
	return device.Index, nil
}

func familyOf(name syscall.Sockaddr) int {
	switch name.(type) {
	case *syscall.SockaddrInet4:
		return unix.AF_INET
	case *syscall.SockaddrInet6:
		return unix.AF_INET6
	default:
		return unix.AF_UNIX
	}
}

// addrPortOf converts an IP socket address. An IPv6 zone becomes its interface's number.
func addrPortOf(name syscall.Sockaddr) netip.AddrPort {
	switch name := name.(type) {
	case *syscall.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *syscall.SockaddrInet6:
		return netip.AddrPortFrom(ipv6Addr(name.Addr, name.ZoneId), uint16(name.Port))
	default:
		return netip.AddrPort{}
	}
}

func ipv6Addr(bytes [16]byte, zone uint32) netip.Addr {
	ip := netip.AddrFrom16(bytes).Unmap()
	if zone != 0 {
		ip = ip.WithZone(strconv.Itoa(int(zone)))
	}
	return ip
}

// addrOf converts a socket address. It returns nil for a family that is not supported.
func addrOf(name syscall.Sockaddr, sotype int) net.Addr {
	if ap := addrPortOf(name); ap.IsValid() {
		return ipAddr(ap, sotype)
	}
	path, ok := name.(*syscall.SockaddrUnix)
	switch {
	case !ok:
		return nil
	case sotype == unix.SOCK_DGRAM:
		return &net.UnixAddr{Name: path.Name, Net: "unixgram"}
	case sotype == unix.SOCK_SEQPACKET:
		return &net.UnixAddr{Name: path.Name, Net: "unixpacket"}
	default:
		return &net.UnixAddr{Name: path.Name, Net: "unix"}
	}
}

func ipAddr(ap netip.AddrPort, sotype int) net.Addr {
	if sotype == unix.SOCK_DGRAM {
		return UDPAddr(ap)
	}
	return net.TCPAddrFromAddrPort(ap)
}

// UDPAddr is net.UDPAddrFromAddrPort with one allocation in place of two, since each datagram needs an address.
func UDPAddr(ap netip.AddrPort) *net.UDPAddr {
	ip := ap.Addr()
	a := &struct {
		net.UDPAddr
		bytes [net.IPv6len]byte
	}{net.UDPAddr{Port: int(ap.Port()), Zone: ip.Zone()}, ip.As16()}
	a.IP = a.bytes[net.IPv6len-ip.BitLen()/8:]
	return &a.UDPAddr
}
