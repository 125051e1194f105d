package sock

import (
	"net"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

// A descriptor is the kernel's Socket.
type descriptor struct {
	loop   *loop.Loop
	watch  *loop.Watch
	local  net.Addr
	number int32
	sotype uint8 // used by streams only; it is here because it fits in the padding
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

func (d *descriptor) Close() error {
	if d.watch != nil {
		_ = d.watch.Close() // if this fails, the poller drops the stale registration by itself
	}
	fd := d.fd()
	d.number = -1
	// The descriptor is closed even after EINTR. Some systems report an earlier reset by the peer here.
	if err := unix.Close(fd); err != unix.EINTR && err != unix.ECONNRESET {
		return err
	}
	return nil
}
