package sock

import (
	"net"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"
)

// A fileAddr is the address of a pipe: its file's name.
type fileAddr string

func (fileAddr) Network() string  { return "pipe" }
func (a fileAddr) String() string { return string(a) }

// sockaddrOf converts addr, to an IPv6 form even for IPv4 if ipv6 is set.
func sockaddrOf(addr net.Addr, ipv6 bool) (unix.Sockaddr, error) {
	switch a := addr.(type) {
	case *net.UnixAddr:
		return &unix.SockaddrUnix{Name: a.Name}, nil
	case *net.TCPAddr, *net.UDPAddr:
	default:
		return nil, unix.EINVAL
	}
	ap := AddrPort(addr)
	ip := ap.Addr()
	if !ip.IsValid() {
		ip = netip.IPv4Unspecified()
	}
	if ip.Is4() && !ipv6 {
		return &unix.SockaddrInet4{Port: int(ap.Port()), Addr: ip.As4()}, nil
	}
	zone, err := zoneIndex(ip.Zone())
	return &unix.SockaddrInet6{Port: int(ap.Port()), Addr: ip.As16(), ZoneId: uint32(zone)}, err
}

func zoneIndex(zone string) (int, error) {
	if index, err := strconv.Atoi(zone); err == nil || zone == "" {
		return index, nil
	}
	device, err := net.InterfaceByName(zone)
	if err != nil {
		return 0, err
	}
	return device.Index, nil
}

func familyOf(name unix.Sockaddr) int {
	switch name.(type) {
	case *unix.SockaddrInet4:
		return unix.AF_INET
	case *unix.SockaddrInet6:
		return unix.AF_INET6
	default:
		return unix.AF_UNIX
	}
}

// addrPortOf gives a zone as its interface's number.
func addrPortOf(name unix.Sockaddr) netip.AddrPort {
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		ip := netip.AddrFrom16(name.Addr).Unmap()
		if name.ZoneId != 0 {
			ip = ip.WithZone(strconv.Itoa(int(name.ZoneId)))
		}
		return netip.AddrPortFrom(ip, uint16(name.Port))
	default:
		return netip.AddrPort{}
	}
}

// addrOf returns nil for a family that is not supported.
func addrOf(name unix.Sockaddr, sotype int) net.Addr {
	if ap := addrPortOf(name); ap.IsValid() {
		return ipAddr(ap, sotype)
	}
	path, ok := name.(*unix.SockaddrUnix)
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
		return net.UDPAddrFromAddrPort(ap)
	}
	return net.TCPAddrFromAddrPort(ap)
}
