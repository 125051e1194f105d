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

func (st *stack) adopt(f *os.File, local net.Addr) (descriptor, error) {
	d, err := st.duplicate(f, local)
	d.adopted = true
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
