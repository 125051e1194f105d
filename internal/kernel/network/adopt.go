package network

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/sock"
)

// A sharing says whether a descriptor's open file may have another holder, who can make it blocking at any time.
type sharing uint8

const (
	exclusive      sharing = iota // this package made it
	shared                        // it was adopted, or a duplicate was handed out
	sharedBlocking                // it is shared, and has been found blocking
)

// Shared implements sock.Shareable.
func (d *descriptor) Shared() bool { return d.sharing != exclusive }

// ensureNonblocking must come before each call that has no flag of its own to keep it from waiting.
func (d *descriptor) ensureNonblocking() {
	if d.sharing == exclusive {
		return
	}
	flags, err := unix.FcntlInt(uintptr(d.fd()), unix.F_GETFL, 0)
	if err == nil && flags&unix.O_NONBLOCK == 0 {
		d.sharing = sharedBlocking
		_, _ = unix.FcntlInt(uintptr(d.fd()), unix.F_SETFL, flags|unix.O_NONBLOCK) // it fails only for a bad descriptor
	}
}

// Close gives the pipe its mode back, since a shell or a child expects to find it blocking.
// A socket stays non-blocking, as with package net: its other holder may be polling it.
func (p *pipe) Close() error {
	if p.sharing == sharedBlocking {
		_ = unix.SetNonblock(p.fd(), false)
	}
	return p.descriptor.Close()
}

var errSilentFIFO = fmt.Errorf("this system's poller does not report the end of a named FIFO, so a reader would wait for ever: %w", errors.ErrUnsupported)

// isNamedFIFO relies on macOS, where a pipe from pipe(2) is on no device.
func isNamedFIFO(info os.FileInfo) bool {
	return info.Mode()&os.ModeNamedPipe != 0 && info.Sys().(*syscall.Stat_t).Dev != 0
}

func (st *stack) AdoptStream(f *os.File) (sock.Stream, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Mode()&(os.ModeSocket|os.ModeNamedPipe|os.ModeCharDevice) == 0 {
		return nil, errors.New("not a socket or a pipe")
	}
	if st.refuseFIFOs && isNamedFIFO(info) {
		return nil, errSilentFIFO
	}
	d, err := st.adopt(f, fileAddr(f.Name()))
	if err != nil {
		return nil, err
	}
	if info.Mode()&os.ModeSocket == 0 {
		return &pipe{d}, nil
	}
	sotype, err := d.identify()
	var peer syscall.Sockaddr
	if err == nil {
		peer, err = syscall.Getpeername(d.fd())
		err = os.NewSyscallError("getpeername", err)
	}
	if err != nil {
		_ = d.Close()
		return nil, err
	}
	return newStream(d, sotype, peer), nil
}

func (st *stack) AdoptListener(f *os.File) (sock.Listener, error) {
	d, err := st.adopt(f, nil)
	if err != nil {
		return nil, err
	}
	sotype, err := d.identify()
	if err == nil && !mayBeListening(d.fd(), sotype) {
		err = errors.New("the socket is not listening")
	}
	if err != nil {
		_ = d.Close()
		return nil, err
	}
	return &listener{descriptor: d, mayHaveOldClients: true}, nil
}

func (st *stack) AdoptPacket(f *os.File) (sock.Packet, error) {
	d, err := st.adopt(f, nil)
	if err != nil {
		return nil, err
	}
	sotype, err := d.identify()
	if err == nil && sotype != unix.SOCK_DGRAM {
		err = errors.New("not a datagram socket")
	}
	if err != nil {
		_ = d.Close()
		return nil, err
	}
	return newPacket(d), nil
}

// File uses os.NewFile, which leaves the mode of a non-blocking descriptor alone.
// A file from package net turns blocking when it is passed to a child.
func (ln *listener) File() (*os.File, error) {
	fd, err := duplicateFD(uintptr(ln.fd()))
	if err != nil {
		return nil, err
	}
	ln.sharing, ln.file = shared, socketFile{}
	ln.ensureNonblocking()
	return os.NewFile(uintptr(fd), ln.local.Network()+":"+ln.local.String()), nil
}

func (st *stack) adopt(f *os.File, local net.Addr) (descriptor, error) {
	d, err := st.duplicate(f, local)
	if err == nil {
		d.sharing = shared
		d.ensureNonblocking()
	}
	return d, err
}

// mayBeListening gives a stream socket the benefit of the doubt on systems that
// lack SO_ACCEPTCONN. If it is not listening, its first Accept fails.
func mayBeListening(fd, sotype int) bool {
	listening, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
	return sotype != unix.SOCK_DGRAM && (err != nil || listening != 0)
}

// identify finds an adopted socket's type and local address, and sets the default TCP options.
func (d *descriptor) identify() (sotype int, err error) {
	sotype, err = unix.GetsockoptInt(d.fd(), unix.SOL_SOCKET, unix.SO_TYPE)
	if err != nil {
		return 0, os.NewSyscallError("getsockopt", err)
	}
	name, err := syscall.Getsockname(d.fd())
	if err != nil {
		return 0, os.NewSyscallError("getsockname", err)
	}
	d.local = addrOf(name, sotype)
	if d.local == nil {
		return 0, unix.EPROTONOSUPPORT
	}
	if d.local.Network() == "tcp" {
		setTCPDefaults(d.fd())
	}
	return sotype, nil
}
