package sock

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func (k *kernel) AdoptStream(f *os.File) (Stream, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Mode()&(os.ModeSocket|os.ModeNamedPipe|os.ModeCharDevice) == 0 {
		return nil, errors.New("not a socket or a pipe")
	}
	d, err := k.duplicate(f, fileAddr(f.Name()))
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

func (k *kernel) AdoptListener(f *os.File) (Listener, error) {
	d, err := k.duplicate(f, nil)
	if err != nil {
		return nil, err
	}
	if _, err = d.identify(); err == nil {
		// Some systems lack this option. There, a socket that is not listening fails at Accept.
		if listening, optErr := unix.GetsockoptInt(d.fd(), unix.SOL_SOCKET, unix.SO_ACCEPTCONN); optErr == nil && listening == 0 {
			err = errors.New("the socket is not listening")
		}
	}
	if err != nil {
		_ = d.Close()
		return nil, err
	}
	return &listener{descriptor: d}, nil
}

// identify finds an adopted socket's type and local address, and sets the default TCP options.
func (d *descriptor) identify() (sotype int, err error) {
	if sotype, err = unix.GetsockoptInt(d.fd(), unix.SOL_SOCKET, unix.SO_TYPE); err != nil {
		return 0, os.NewSyscallError("getsockopt", err)
	}
	name, err := syscall.Getsockname(d.fd())
	if err != nil {
		return 0, os.NewSyscallError("getsockname", err)
	}
	if d.local = addrOf(name, sotype); d.local == nil {
		return 0, unix.EPROTONOSUPPORT
	}
	if d.local.Network() == "tcp" {
		setTCPDefaults(d.fd())
	}
	return sotype, nil
}
