package network

import (
	"net"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/sock"
)

type listener struct {
	descriptor
	file      socketFile
	lastLocal net.Addr // the newest connection's local address, which the next can usually share

	// An accepted socket may inherit the options that the listener had when the
	// client connected. An adopted listener can have clients from before they were set.
	mayHaveOldClients bool
	justAccepted      bool // the last Accept succeeded, and so may have emptied the queue
}

// Accept asks whether a further client is waiting before it accepts one. Linux builds a whole
// socket before it looks at the queue, so an accept that finds nobody costs several times as much.
func (ln *listener) Accept() (s sock.Stream, err error) {
	if ln.justAccepted && !mayBeReadable(ln.fd()) {
		err = unix.EAGAIN
	} else {
		s, err = ln.acceptNext()
	}
	ln.justAccepted = err == nil
	if err == unix.EAGAIN {
		ln.mayHaveOldClients = false
	}
	return s, err
}

func (ln *listener) acceptNext() (sock.Stream, error) {
	if ln.isIP() && ln.sharing == exclusive {
		fd, peer, err := acceptIP(ln.fd())
		if err != nil {
			return nil, err
		}
		return newIPStream(ln.prepare(fd), unix.SOCK_STREAM, peer), nil
	}
	ln.ensureNonblocking()
	fd, peer, err := accept(ln.fd())
	if err != nil {
		return nil, err
	}
	return newStream(ln.prepare(fd), socketType(ln.local.Network()), peer), nil
}

// prepare gives an accepted socket its default options and its address.
func (ln *listener) prepare(fd int) descriptor {
	if (!acceptInheritsOptions || ln.mayHaveOldClients) && ln.isIP() {
		setTCPDefaults(fd)
	}
	return newDescriptor(ln.loop, fd, ln.localAddrOf(fd))
}

// localAddrOf returns an accepted socket's address. Only a wildcard listener has to ask the kernel.
func (ln *listener) localAddrOf(fd int) net.Addr {
	if !sock.AddrPort(ln.local).Addr().IsUnspecified() {
		return ln.local
	}
	name, err := syscall.Getsockname(fd)
	if err != nil {
		return ln.local
	}
	if addrPortOf(name) != sock.AddrPort(ln.lastLocal) {
		ln.lastLocal = addrOf(name, unix.SOCK_STREAM)
	}
	return ln.lastLocal
}

func (ln *listener) Close() error {
	ln.file.remove() // first, because the open socket keeps the file's inode number from being reused
	return ln.descriptor.Close()
}

// IsClientError reports whether an error of Accept concerns only the connection
// that it was about to return. The listener is fine, and Accept should be retried.
func IsClientError(err error) bool {
	switch err {
	case unix.ECONNABORTED, unix.ECONNRESET, unix.ETIMEDOUT, unix.EPROTO, unix.ENOPROTOOPT, unix.EOPNOTSUPP,
		unix.ENETDOWN, unix.ENETUNREACH, unix.EHOSTDOWN, unix.EHOSTUNREACH:
		return true
	}
	return isNoNetwork(err)
}

// A socketFile is the file that binding to a Unix address made. The zero value stands for none.
type socketFile struct {
	path string
	info os.FileInfo
}

func findSocketFile(address string) socketFile {
	if address == "" || address[0] == '@' || address[0] == 0 { // an abstract address
		return socketFile{}
	}
	info, err := os.Lstat(address)
	if err != nil {
		return socketFile{}
	}
	if dir, err := os.Getwd(); err == nil && !filepath.IsAbs(address) {
		address = dir + "/" + address // filepath.Join would resolve ".." without regard to symbolic links
	}
	return socketFile{address, info}
}

// remove removes the file, unless another has taken its place.
func (f socketFile) remove() {
	if now, err := os.Lstat(f.path); err == nil && os.SameFile(f.info, now) {
		_ = os.Remove(f.path) // as in package net, a failure does not fail Close
	}
}
