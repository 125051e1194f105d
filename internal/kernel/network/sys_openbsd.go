package network

import (
	"errors"

	"golang.org/x/sys/unix"
)

const (
	fifoEOFIsSilent = false
	reusePortOption = unix.SO_REUSEPORT
)

// OpenBSD has no keep-alive intervals for one socket.
var keepAliveOptions map[int]int

func unsentBytes(int, bool) (int, error) { return 0, errors.ErrUnsupported }

// These states of <netinet/tcp_fsm.h> have nothing left to send.
const (
	tcpClosed   = 0
	tcpFinWait2 = 9
	tcpTimeWait = 10
)

// acknowledged reads the connection's state, which is the first byte of TCP_INFO. It is
// called after CloseWrite, and the peer acknowledges the FIN only after all the data.
func acknowledged(fd int) bool {
	state, err := unix.GetsockoptByte(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	return err == nil && (state == tcpClosed || state == tcpFinWait2 || state == tcpTimeWait)
}
