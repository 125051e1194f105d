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
//
// With IP_RECVERR on Linux, each error is returned once, and its entry in the socket's error queue is then
// discarded.
type PacketConn struct {
	origin       *origin
	socket       sock.Packet
	unregister   func()
	onPacket     func(data []byte, from net.Addr)
	batches      packetBatches
	waits        waitQueues
	readDeadline callbackDeadline
	retrying     map[string]*writeLock // by the address of a full receiver
	tasksWaiting bool                  // a task has waited to read since the last event that found none waiting
	err          error                 // why it is closed
}

var _ net.PacketConn = (*PacketConn)(nil)

// ListenPacket binds a socket on "udp", "udp4", "udp6" or "unixgram", as net.ListenPacket
// does. A host name in address is resolved within the call, which blocks the loop.
func (n *Network) ListenPacket(network, address string, opts ...Option) (*PacketConn, error) {
	n.inner.MustBeOnLoop()
	o := n.newOrigin(opts)
	if err := checkStream(network); err != nil && o.TLS != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	socket, err := n.stack.ListenPacket(network, address, o.Socket)
	if err != nil {
		return nil, err
	}
	pc, err := o.newPacketConn(socket)
	return pc, opError("listen", nil, socket.LocalAddr(), err)
}

// newPacketConn takes ownership of socket, and closes it on failure.
func (o *origin) newPacketConn(socket sock.Packet) (*PacketConn, error) {
	pc := &PacketConn{origin: o, socket: socket, retrying: map[string]*writeLock{}}
	if err := socket.Notify(pc.onReady); err != nil {
		_ = socket.Close()
		return nil, err
	}
	pc.unregister = o.network.open.addBound(pc)
	return pc, nil
}

// LocalAddr returns the address that the socket is bound to.
func (pc *PacketConn) LocalAddr() net.Addr { return pc.socket.LocalAddr() }

// ReadFrom suspends the running task until there is a datagram. What does not fit in p is dropped.
func (pc *PacketConn) ReadFrom(p []byte) (int, net.Addr, error) {
	pc.origin.network.inner.MustBeOnLoop()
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
//
// So that a receiver on the same loop keeps up, it yields once 32 KiB have gone to one loopback port in a
// turn, with each datagram counted as 1 KiB more than its size. So does a dialled socket's Write. On real
// time, macOS and the BSDs deliver after the call has returned, so a burst may still overflow the receiver
// there.
func (pc *PacketConn) WriteTo(p []byte, to net.Addr) (int, error) {
	pc.origin.network.inner.MustBeOnLoop()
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
	pc.origin.network.pace(t, to, len(p))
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

// OnPacket has fn called with each datagram, whole. The slice is valid
// only during the call, and on virtual time is then overwritten. A panic in fn is reported
// as WithErrorHandler describes, and affects only that datagram. A nil fn stops the calls.
//
// Datagrams may be read in batches. Those that fn has not been given when the calls stop are kept
// for the next callback or ReadFrom. A socket from FilePacketConn may have other readers, so it is not read ahead.
//
// A Unix datagram of over 1 MiB is dropped, and reported with an error that matches EMSGSIZE.
func (pc *PacketConn) OnPacket(fn func(data []byte, from net.Addr)) {
	pc.origin.network.inner.MustBeOnLoop()
	pc.onPacket = fn
	if fn != nil {
		pc.startBatching()
	}
	pc.watchReadDeadline()
	pc.watch()
}

// SendTo sends one datagram and never waits. If the kernel has no room, the error matches EAGAIN.
//
// The datagrams that the socket's own OnPacket callback sends may be copied, and leave together and in
// order when the batch that was read ends, or at Close. SendTo still checks their address and size.
// If the kernel then refuses one, that is reported as WithErrorHandler describes.
func (pc *PacketConn) SendTo(p []byte, to net.Addr) error {
	pc.origin.network.inner.MustBeOnLoop()
	return pc.opError("write", to, pc.send(p, to))
}

// SetDeadline sets the read and write deadlines.
func (pc *PacketConn) SetDeadline(when time.Time) error {
	if err := pc.SetReadDeadline(when); err != nil {
		return err
	}
	return pc.SetWriteDeadline(when)
}

// SetReadDeadline is Conn.SetReadDeadline for ReadFrom. With OnPacket the deadline closes
// the socket, and os.ErrDeadlineExceeded is reported as WithErrorHandler describes.
func (pc *PacketConn) SetReadDeadline(when time.Time) error {
	pc.origin.network.inner.MustBeOnLoop()
	pc.readDeadline.when = onLoopClock(pc.origin.network.loop, when)
	pc.watchReadDeadline()
	return pc.setDeadline(&pc.waits.read, pc.readDeadline.when)
}

// SetWriteDeadline is Conn.SetReadDeadline for WriteTo.
func (pc *PacketConn) SetWriteDeadline(when time.Time) error {
	pc.origin.network.inner.MustBeOnLoop()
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
	pc.origin.network.inner.MustBeOnLoop()
	if pc.err != nil {
		return pc.opError("close", nil, net.ErrClosed)
	}
	return pc.opError("close", nil, pc.close(net.ErrClosed))
}

func (pc *PacketConn) close(cause error) error {
	pc.err, pc.onPacket = cause, nil
	pc.watchReadDeadline()
	pc.waits.wakeReaders()
	pc.waits.wakeWriters()
	pc.unregister()
	pc.batches.close()
	return pc.socket.Close()
}

// fail closes the socket for a cause that no caller receives.
func (pc *PacketConn) fail(op string, cause error) {
	pc.origin.reportSoon(pc.opError(op, nil, cause))
	_ = pc.close(brokenError{cause})
}

func (pc *PacketConn) receive(p []byte) (int, net.Addr, error) {
	for pc.err == nil {
		if pc.batches.batcher != nil {
			return pc.receiveFromBatch(p)
		}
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
	if pc.batches.current != nil {
		return pc.batches.current.WriteTo(p, to)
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
		pc.waits.read.wakeForEvent(pc.origin.network.inner)
		pc.watch()
		return
	}
	if pc.batches.batcher != nil {
		pc.offerBatches()
		return
	}
	scratch := messagePool.Get().(*messageScratch)
	defer messagePool.Put(scratch)
	for i := 0; i < maxPacketsPerTurn && pc.onPacket != nil; i++ {
		n, from, err := pc.receive(scratch[:])
		if n > maxMessageSize {
			err = errMessageSize
		}
		if err != nil {
			pc.reportReadError(err)
			return
		}
		pc.offer(scratch[:n:n], from)
	}
}

func (pc *PacketConn) reportReadError(err error) {
	if err != syscall.EAGAIN {
		pc.origin.reportSoon(pc.opError("read", nil, err))
	}
}

func (pc *PacketConn) offer(data []byte, from net.Addr) {
	defer func() {
		if value := recover(); value != nil {
			pc.origin.reportSoon(pc.opError("callback", from, loop.NewPanicError(value)))
		}
		pc.origin.network.lender.reclaim(data)
	}()
	pc.origin.network.inner.NoteUserCode(pc.onPacket)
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
	pc.announceUnread()
	if err := pc.socket.Want(want); err != nil {
		pc.fail("watch", err)
	}
}

func (pc *PacketConn) opError(op string, peer net.Addr, err error) error {
	if err == nil {
		return nil
	}
	return opError(op, pc.LocalAddr(), peer, err)
}
