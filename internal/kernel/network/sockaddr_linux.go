package network

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A rawIPSockaddr is the kernel's form of an address of either IP family. The family and the port are in the same place in both.
type rawIPSockaddr unix.RawSockaddrInet6

func (a *rawIPSockaddr) asIPv4() *unix.RawSockaddrInet4 {
	return (*unix.RawSockaddrInet4)(unsafe.Pointer(a))
}

func (a *rawIPSockaddr) portBytes() []byte { return (*[2]byte)(unsafe.Pointer(&a.Port))[:] }

// addrPort is addrPortOf for the kernel's form.
func (a *rawIPSockaddr) addrPort() netip.AddrPort {
	port := binary.BigEndian.Uint16(a.portBytes())
	if a.Family == unix.AF_INET {
		return netip.AddrPortFrom(netip.AddrFrom4(a.asIPv4().Addr), port)
	}
	return netip.AddrPortFrom(ipv6Addr(a.Addr, a.Scope_id), port)
}

// set is ipSockaddr for the kernel's form. It returns the size of the address.
func (a *rawIPSockaddr) set(ap netip.AddrPort, ipv6 bool) (size uintptr, err error) {
	binary.BigEndian.PutUint16(a.portBytes(), ap.Port())
	ip := orUnspecified(ap.Addr(), ipv6)
	if ip.Is4() && !ipv6 {
		a.Family, a.asIPv4().Addr = unix.AF_INET, ip.As4()
		return unix.SizeofSockaddrInet4, nil
	}
	zone, err := zoneIndex(ip.Zone())
	a.Family, a.Flowinfo, a.Addr, a.Scope_id = unix.AF_INET6, 0, ip.As16(), uint32(zone)
	return unix.SizeofSockaddrInet6, err
}
