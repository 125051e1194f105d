package sock

import (
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

type listener struct {
	descriptor
	path      string   // the socket file to remove
	lastLocal net.Addr // the newest connection's local address, which the next can usually share
}

func (ln *listener) Accept() (Stream, error) {
	fd, peer, err := accept(ln.fd(), ln.local.Network() == "tcp")
	if err != nil {
		return nil, err
	}
	sotype := socketType(ln.local.Network())
	return newStream(newDescriptor(ln.loop, fd, ln.localAddrOf(fd)), sotype, peer), nil
}

// localAddrOf returns an accepted socket's address. Only a wildcard listener has to ask the kernel.
func (ln *listener) localAddrOf(fd int) net.Addr {
	if !AddrPort(ln.local).Addr().IsUnspecified() {
		return ln.local
	}
	name, err := syscall.Getsockname(fd)
	if err != nil {
		return ln.local
	}
	if addrPortOf(name) != AddrPort(ln.lastLocal) {
		ln.lastLocal = addrOf(name, unix.SOCK_STREAM)
	}
	return ln.lastLocal
}

func (ln *listener) Close() error {
	if ln.path != "" {
		_ = os.Remove(ln.path) // somebody else may have
	}
	return ln.descriptor.Close()
}
