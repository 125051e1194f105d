package network

import (
	"net"

	"golang.org/x/sys/unix"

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
	adopted    bool // it is a duplicate of the user's file, through which it could be made blocking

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
