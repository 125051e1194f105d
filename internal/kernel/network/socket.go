package network

import (
	"io"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

// A descriptor is the kernel's Socket.
type descriptor struct {
	loop       *loop.Loop
	watch      *loop.Watch
	local      net.Addr
	number     int32
	wouldBlock bool // the last read or write returned EAGAIN
	sharing    sharing

	// Only streams use these. They are here because they fit in the padding.
	sotype     uint8
	connecting bool // connect did not finish within the call
}

func newDescriptor(l *loop.Loop, fd int, local net.Addr) descriptor {
	return descriptor{loop: l, number: int32(fd), local: local}
}

func (d *descriptor) fd() int { return int(d.number) }

func (d *descriptor) Notify(fn func(poller.Interest)) (err error) {
	d.watch, err = d.loop.Watch(d.fd(), 0, fn)
	return err
}

func (d *descriptor) Want(want poller.Interest) error { return d.watch.Set(want) }

func (d *descriptor) Detach() {
	if d.watch != nil {
		_ = d.watch.Close() // as in Close
	}
	d.loop, d.watch = nil, nil
}

func (d *descriptor) attach(l *loop.Loop) { d.loop = l }

func (st *stack) Attach(s sock.Stream) { s.(interface{ attach(*loop.Loop) }).attach(st.loop) }

func (d *descriptor) LocalAddr() net.Addr { return d.local }

func (d *descriptor) isIP() bool {
	switch d.local.(type) {
	case *net.TCPAddr, *net.UDPAddr:
		return true
	}
	return false
}

// noteResult must be given the error of each read and write on a socket.
//
// With options such as IP_RECVERR, Linux keeps a queue of error reports for an IP
// socket, and calls the socket ready for as long as that is not empty. No read or
// write empties it, so the loop would spin. The sign of this is one EAGAIN after
// another, which is otherwise rare. The errors themselves have been returned by then.
func (d *descriptor) noteResult(err error) {
	again := d.wouldBlock
	d.wouldBlock = err == unix.EAGAIN
	if d.wouldBlock && again && d.isIP() {
		discardErrorQueue(d.fd()) // from a Unix socket, the call would take a message
	}
}

func (d *descriptor) Close() error {
	if d.watch != nil {
		_ = d.watch.Close() // if this fails, the poller drops the stale registration by itself
	}
	fd, closeFD := d.fd(), unix.Close
	d.number = -1
	if d.isIP() {
		closeFD = closeIP
	}
	// The descriptor is closed even after EINTR. Some systems report an earlier reset by the peer here.
	if err := closeFD(fd); err != unix.EINTR && err != unix.ECONNRESET {
		return err
	}
	return nil
}

// A socket implements the methods of Stream that do not need the peer's address.
type socket struct{ descriptor }

// A plainIPStream stores its peer's address compactly, since a server has many of these.
type plainIPStream struct {
	socket
	ip   [16]byte
	port uint16
}

// A namedStream has a Unix peer, or one with an IPv6 zone.
type namedStream struct {
	socket
	remote net.Addr
}

func newStream(d descriptor, sotype int, peer syscall.Sockaddr) sock.Stream {
	if ap := addrPortOf(peer); ap.IsValid() {
		return newIPStream(d, sotype, ap)
	}
	d.sotype = uint8(sotype)
	return &namedStream{socket{d}, addrOf(peer, sotype)}
}

func newIPStream(d descriptor, sotype int, peer netip.AddrPort) sock.Stream {
	d.sotype = uint8(sotype)
	if peer.Addr().Zone() != "" {
		return &namedStream{socket{d}, ipAddr(peer, sotype)}
	}
	return &plainIPStream{socket{d}, peer.Addr().As16(), peer.Port()}
}

func (s *plainIPStream) RemoteAddr() net.Addr {
	return ipAddr(netip.AddrPortFrom(netip.AddrFrom16(s.ip).Unmap(), s.port), int(s.sotype))
}

// Connected also learns which address a dial of the wildcard has reached.
func (s *plainIPStream) Connected() error {
	peer, err := s.peer()
	if peer.IsValid() {
		s.ip = peer.Addr().As16()
	}
	return err
}

func (s *namedStream) Connected() error {
	_, err := s.peer()
	return err
}

func (s *namedStream) RemoteAddr() net.Addr { return s.remote }

func (s *socket) Kind() sock.Kind {
	if s.sotype == unix.SOCK_STREAM {
		return sock.Bytes
	}
	return sock.Messages
}

// peer is Connected, and also returns the IP address that was reached if the kernel knows it.
func (s *socket) peer() (none netip.AddrPort, err error) {
	if s.connecting {
		errno, err := unix.GetsockoptInt(s.fd(), unix.SOL_SOCKET, unix.SO_ERROR)
		if err != nil {
			return none, err
		}
		if err := unix.Errno(errno); err != 0 && !connectStarted(err) {
			return none, err
		}
	}
	name, err := syscall.Getpeername(s.fd())
	switch {
	case err != nil && s.connecting: // still in progress, or it has just failed and the next call will say why
		return none, unix.EAGAIN
	case err != nil: // connect succeeded, but to UDP port 0, or to a peer that has left already
		return none, nil
	}
	// With nothing listening on a local port, the kernel may pick that very port and connect it to itself.
	peer := addrPortOf(name)
	if s.sotype == unix.SOCK_STREAM && peer.IsValid() && peer == sock.AddrPort(s.local) {
		return none, unix.ECONNREFUSED
	}
	return peer, nil
}

func (s *socket) Read(p []byte) (int, error) {
	if transfersFollowMode {
		s.ensureNonblocking()
	}
	n, err := receive(s.fd(), p)
	s.noteResult(err)
	if n == 0 && err == nil && s.sotype != unix.SOCK_DGRAM {
		return 0, io.EOF
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	if transfersFollowMode {
		s.ensureNonblocking()
	}
	n, err := send(s.fd(), p)
	s.noteResult(err)
	return n, err
}

func (s *socket) CloseWrite() error { return shutdownWrite(s.fd()) }

func (s *socket) Delivered() bool {
	_, tcp := s.local.(*net.TCPAddr)
	return !tcp || acknowledged(s.fd())
}

func (s *socket) Abort() error {
	_ = unix.SetsockoptLinger(s.fd(), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}) // fails if it is reset already
	return s.Close()
}

// A pipe is a Stream over one end of a pipe, or over a terminal.
type pipe struct{ descriptor }

func (*pipe) Kind() sock.Kind        { return sock.Pipe }
func (p *pipe) RemoteAddr() net.Addr { return p.local }
func (*pipe) Connected() error       { return nil }
func (*pipe) CloseWrite() error      { return nil }
func (*pipe) Delivered() bool        { return true }
func (p *pipe) Abort() error         { return p.Close() }

func (p *pipe) Read(b []byte) (int, error) {
	p.ensureNonblocking()
	n, err := unix.Read(p.fd(), b)
	if n == 0 && err == nil || err == unix.EBADF { // a write end has nothing to read
		return 0, io.EOF
	}
	return max(n, 0), err
}

func (p *pipe) Write(b []byte) (int, error) {
	p.ensureNonblocking()
	n, err := unix.Write(p.fd(), b)
	return max(n, 0), err
}

func (s *socket) Queued() sock.Queued {
	_, tcp := s.local.(*net.TCPAddr)
	q := sock.Queued{Unread: orZero(unreadBytes(s.fd())), Unsent: orZero(unsentBytes(s.fd(), tcp))}
	if tcp {
		q.Unacknowledged = int64(unacknowledgedBytes(s.fd(), q.Unsent))
	}
	return q
}

// Queued counts the pipe's contents as unsent for its write end, and as unread for the other.
func (p *pipe) Queued() sock.Queued {
	if orZero(unix.FcntlInt(uintptr(p.fd()), unix.F_GETFL, 0))&unix.O_ACCMODE == unix.O_WRONLY {
		return sock.Queued{Unsent: orZero(unsentInPipe(p.fd()))}
	}
	return sock.Queued{Unread: orZero(unreadBytes(p.fd()))}
}

func orZero(n int, err error) int {
	if err != nil {
		return 0
	}
	return n
}

type packet struct {
	descriptor
	ipv6 bool // an IPv6 socket needs IPv4 destinations in their mapped form
}

func newPacket(d descriptor) *packet {
	name, _ := syscall.Getsockname(d.fd())
	_, ipv6 := name.(*syscall.SockaddrInet6)
	return &packet{descriptor: d, ipv6: ipv6}
}

// ensureNoWait must come before each transfer. Only those of an IP socket may have a flag for that.
func (s *packet) ensureNoWait() {
	if transfersFollowMode || !s.isIP() {
		s.ensureNonblocking()
	}
}

func (s *packet) ReadFrom(p []byte) (int, net.Addr, error) {
	if len(p) == 0 { // the BSDs would return at once, as if a datagram had come
		_, from, err := s.ReadFrom(make([]byte, 1))
		return 0, from, err
	}
	s.ensureNoWait()
	if !s.isIP() {
		n, from, err := syscall.Recvfrom(s.fd(), p, 0)
		return max(n, 0), addrOf(from, unix.SOCK_DGRAM), err
	}
	n, from, err := receiveFromIP(s.fd(), p)
	s.noteResult(err)
	if err != nil {
		return 0, nil, err
	}
	return n, UDPAddr(from), nil
}

func (s *packet) WriteTo(p []byte, to net.Addr) error {
	if to.Network() != s.local.Network() {
		return unix.EINVAL
	}
	s.ensureNoWait()
	if path, ok := to.(*net.UnixAddr); ok {
		return syscall.Sendto(s.fd(), p, 0, &syscall.SockaddrUnix{Name: path.Name})
	}
	err := sendToIP(s.fd(), p, sock.AddrPort(to), s.ipv6)
	s.noteResult(err)
	return err
}
