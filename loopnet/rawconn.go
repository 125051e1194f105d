package loopnet

import (
	"errors"
	"syscall"

	"github.com/tickloop/tickloop/internal/sock"
)

var _ syscall.Conn = (*Conn)(nil)

// SyscallConn gives access to the connection's descriptor, as for a socket option.
//
// Control fails once the connection is closed. Its function must not close the connection,
// keep the descriptor or make it blocking. The raw Read and Write would bypass the connection's
// buffers and its loop, so their errors match errors.ErrUnsupported. So does the error of
// SyscallConn itself on a simulated network, which has no descriptors.
func (c *Conn) SyscallConn() (syscall.RawConn, error) {
	stream := c.stream
	if unixgram, ok := stream.(*unixgramStream); ok {
		stream = unixgram.Stream
	}
	native, ok := stream.(sock.Native)
	if !ok {
		return nil, c.opError("raw-control", errors.ErrUnsupported)
	}
	return rawConn{c, native}, nil
}

type rawConn struct {
	conn   *Conn
	native sock.Native
}

func (r rawConn) Control(fn func(fd uintptr)) error {
	if r.conn.phase != open {
		return r.conn.opError("raw-control", r.conn.closedError())
	}
	fn(uintptr(r.native.Descriptor()))
	return nil
}

func (r rawConn) Read(func(fd uintptr) bool) error {
	return r.conn.opError("raw-read", errors.ErrUnsupported)
}

func (r rawConn) Write(func(fd uintptr) bool) error {
	return r.conn.opError("raw-write", errors.ErrUnsupported)
}
