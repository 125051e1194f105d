package loopnet

import (
	"cmp"
	"math"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

// A PacketConn is a bound UDP or Unix datagram socket. It has the methods of
// net.PacketConn, but belongs to its loop: using it from another goroutine is a
// data race. A failed send or receive does not close it.
type PacketConn struct {
	origin       *origin
	socket       sock.Packet
	unregister   func()
	onPacket     func(data []byte, from net.Addr)
	waits        waitQueues
	retrying     map[string]*writeLock // by the address of a full receiver
	tasksWaiting bool                  // a task has waited to read since the last event that found none waiting
	err          error                 // why it is closed
}

var _ net.PacketConn = (*PacketConn)(nil)

// ListenPacket binds a socket on "udp", "udp4", "udp6" or "unixgram", as net.ListenPacket
// does. A host name in address is resolved within the call, which blocks the loop.
func (n *Network) ListenPacket(network, address string, opts ...Option) (*PacketConn, error) {
	o := n.newOrigin(opts)
	if err := checkStream(network); err != nil && o.TLS != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	socket, err := n.stack.ListenPacket(network, address, o.Socket)
	if err != nil {
		return nil, err
	}
	pc := &PacketConn{origin: o, socket: socket, retrying: map[string]*writeLock{}}
	if err := socket.Notify(pc.onReady); err != nil {
		_ = socket.Close()
		return nil, opError("listen", nil, socket.LocalAddr(), err)
	}
	pc.unregister = n.open.addBound(pc)
	return pc, nil
}

// LocalAddr returns the address that the socket is bound to.
func (pc *PacketConn) LocalAddr() net.Addr { return pc.socket.LocalAddr() }

// ReadFrom suspends the running task until there is a datagram. What does not fit in p is dropped.
func (pc *PacketConn) ReadFrom(p []byte) (int, net.Addr, error) {
	t, err := pc.origin.network.beginWait(nil)
	if err != nil {
		return 0, nil, err
	}
	if pc.err == nil && pc.waits.read.expired() {
		return 0, nil, pc.opError("read", nil, os.ErrDeadlineExceeded)
	}
	for {
		if n, from, err := pc.receive(p); err != syscall.EAGAIN {
			return n, from, pc.opError("read", nil, err)
		}
		if err != nil {
			return 0, nil, pc.opError("read", nil, err)
		}
		pc.tasksWaiting = true
		pc.watch()
		if pc.err == nil {
			err = pc.waits.read.wait(t)
		}
	}
}

// WriteTo sends one datagram, and suspends the running task while there is no room for it.
func (pc *PacketConn) WriteTo(p []byte, to net.Addr) (int, error) {
	t, err := pc.origin.network.beginWait(nil)
	if err != nil {
		return 0, err
	}
	if pc.err == nil && pc.waits.write.expired() {
		err = os.ErrDeadlineExceeded
	}
	if err == nil {
		err = pc.send(p, to)
	}
	if err == syscall.EAGAIN {
		err = pc.retrySend(t, p, to)
	}
	if err != nil {
		return 0, pc.opError("write", to, err)
	}
	pc.origin.network.pacer.pace(t, to, len(p))
	return len(p), nil
}

// retrySend sends p once there is room for it. The writers to one receiver take
// turns, so that only one of them retries, and other receivers are not held up.
func (pc *PacketConn) retrySend(t *loop.Task, p []byte, to net.Addr) error {
	receiver := to.String()
	lock := pc.retrying[receiver]
	if lock == nil {
		lock = new(writeLock)
		pc.retrying[receiver] = lock
	}
	locked, err := lock.lock(t, &pc.waits.write)
	if !locked {
		return cmp.Or(pc.err, err)
	}
	defer func() {
		lock.unlock()
		if !lock.held {
			delete(pc.retrying, receiver)
		}
	}()
	for delay := time.Duration(0); err == nil; delay = nextWriteRetry(delay) {
		err = pc.send(p, to)
		if err != syscall.EAGAIN {
			break
		}
		err = pc.awaitRetry(t, delay)
	}
	return err
}

// awaitRetry waits for delay, because no event tells an unconnected socket that one receiver
// has room again. The first delay is zero: a receiver on this loop needs only a turn.
func (pc *PacketConn) awaitRetry(t *loop.Task, delay time.Duration) error {
	if delay == 0 {
		return t.Yield()
	}
	err := t.Timeout(delay, func() error { return pc.waits.write.wait(t) })
	if err == loop.ErrElapsed {
		return nil
	}
	return err
}

// OnPacket has fn called with each datagram, of up to 64 KiB. The slice is valid
// only during the call. A panic in fn is reported as WithErrorHandler describes,
// and affects only that datagram. A nil fn stops the calls.
func (pc *PacketConn) OnPacket(fn func(data []byte, from net.Addr)) {
	pc.onPacket = fn
	pc.watch()
}

// SendTo sends one datagram and never waits. There is no queue: if the kernel has no room, the error matches EAGAIN.
func (pc *PacketConn) SendTo(p []byte, to net.Addr) error {
	return pc.opError("write", to, pc.send(p, to))
}

// SetDeadline sets the read and write deadlines.
func (pc *PacketConn) SetDeadline(when time.Time) error {
	if err := pc.SetReadDeadline(when); err != nil {
		return err
	}
	return pc.SetWriteDeadline(when)
}

// SetReadDeadline is Conn.SetReadDeadline for ReadFrom.
func (pc *PacketConn) SetReadDeadline(when time.Time) error {
	return pc.setDeadline(&pc.waits.read, when)
}

// SetWriteDeadline is Conn.SetReadDeadline for WriteTo.
func (pc *PacketConn) SetWriteDeadline(when time.Time) error {
	return pc.setDeadline(&pc.waits.write, when)
}

func (pc *PacketConn) setDeadline(q *waitQueue, when time.Time) error {
	if pc.err != nil {
		return pc.opError("set", nil, net.ErrClosed)
	}
	q.setDeadline(pc.origin.network.loop, when)
	return nil
}

// Close closes the socket. Calls that are waiting fail with net.ErrClosed.
func (pc *PacketConn) Close() error {
	if pc.err != nil {
		return pc.opError("close", nil, net.ErrClosed)
	}
	return pc.opError("close", nil, pc.close(net.ErrClosed))
}

func (pc *PacketConn) close(cause error) error {
	pc.err, pc.onPacket = cause, nil
	pc.waits.wakeReaders()
	pc.waits.wakeWriters()
	pc.unregister()
	return pc.socket.Close()
}

func (pc *PacketConn) receive(p []byte) (int, net.Addr, error) {
	for pc.err == nil {
		if n, from, err := pc.socket.ReadFrom(p); err != syscall.EINTR {
			return n, from, err
		}
	}
	return 0, nil, pc.err
}

func (pc *PacketConn) send(p []byte, to net.Addr) error {
	if err := checkDestination(to); err != nil && pc.err == nil {
		return err
	}
	for pc.err == nil {
		switch err := pc.socket.WriteTo(p, to); {
		case err == syscall.ENOBUFS && pc.LocalAddr().Network() == "unixgram":
			return syscall.EAGAIN // this is how the BSDs report a full receiver
		case err != syscall.EINTR:
			return err
		}
	}
	return pc.err
}

// checkDestination refuses a malformed address, which the conversion for the kernel would turn into another one.
func checkDestination(to net.Addr) error {
	switch a := to.(type) {
	case nil:
		return syscall.EDESTADDRREQ
	case *net.UnixAddr:
		if a == nil {
			return syscall.EDESTADDRREQ
		}
	case *net.UDPAddr:
		if a == nil {
			return syscall.EDESTADDRREQ
		}
		if a.Port < 0 || a.Port > math.MaxUint16 || len(a.IP) != 0 && len(a.IP) != net.IPv4len && len(a.IP) != net.IPv6len {
			return syscall.EINVAL
		}
	default:
		return syscall.EINVAL
	}
	return nil
}

func (pc *PacketConn) onReady(poller.Interest) {
	if pc.onPacket == nil {
		pc.tasksWaiting = !pc.waits.read.empty()
		pc.waits.read.wakeForEvent(pc.origin.network.loop)
		pc.watch()
		return
	}
	scratch := borrowScratch()
	defer scratchPool.Put(scratch)
	for i := 0; i < maxPacketsPerTurn && pc.onPacket != nil; i++ {
		n, from, err := pc.receive(scratch[:])
		if err != nil {
			if err != syscall.EAGAIN {
				pc.origin.reportSoon(pc.opError("read", nil, err))
			}
			return
		}
		pc.offer(scratch[:n:n], from)
	}
}

func (pc *PacketConn) offer(data []byte, from net.Addr) {
	defer func() {
		if value := recover(); value != nil {
			pc.origin.reportSoon(pc.opError("callback", from, caught(value)))
		}
	}()
	pc.origin.network.host.NoteUserCode(pc.onPacket)
	pc.onPacket(data, from)
}

// watch asks for events if a callback or a task wants datagrams.
func (pc *PacketConn) watch() {
	if pc.err != nil {
		return
	}
	var want poller.Interest
	if pc.onPacket != nil || pc.tasksWaiting {
		want = poller.Read
	}
	if err := pc.socket.Want(want); err != nil {
		pc.origin.reportSoon(pc.opError("watch", nil, err))
		_ = pc.close(brokenError{err})
	}
}

func (pc *PacketConn) opError(op string, peer net.Addr, err error) error {
	if err == nil {
		return nil
	}
	return opError(op, pc.LocalAddr(), peer, err)
}
