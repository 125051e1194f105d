package loopnet

// This file lists the states of a Conn, each with those that may follow it.
// The phase and tlsStart cover the whole connection. The others describe one direction.

// A phase is a stage in the life of a Conn.
type phase uint8

const (
	// connecting is a Dial in progress. Next: open, or any later phase.
	connecting phase = iota
	// open is the only phase in which the user's calls succeed.
	// Next: flushing after an orderly close, or released after an abort.
	open
	// flushing is closed, with bytes still to write. Input is discarded.
	// Next: lingering once they are written, or released after an abort.
	flushing
	// lingering has ended as far as the user can tell. The socket stays open, so
	// that late input cannot make the kernel reset it. Next: released.
	lingering
	// released has closed its socket.
	released
)

// A tlsStart is a stage in putting TLS on a connection. In all but the first, the
// user gets no input, and Send postpones its bytes. A failure leads back to the first.
type tlsStart uint8

const (
	// notStarting is in the clear, or has TLS. Next: awaitingWrites.
	notStarting tlsStart = iota
	// awaitingWrites is in line for the write lock. Next: flushingPlaintext.
	awaitingWrites
	// flushingPlaintext holds the write lock, and writes what is unsent. Next: handshaking.
	flushingPlaintext
	// handshaking holds the write lock, and takes all input. Next: notStarting.
	handshaking
)

// A consumer is who takes a connection's input. Only Conn.consumer decides it.
type consumer uint8

const (
	// nobody leaves the bytes for later. An EOF with no bytes before it is acted on.
	nobody consumer = iota
	// tasks get the bytes, and then the EOF or the failure, from Read.
	tasks
	// callback is the function given to OnData.
	callback
)

// A claim says whether tasks have asked for the input.
type claim uint8

const (
	// unclaimed is a connection that no task has used. Next: either of the others.
	unclaimed claim = iota
	// claimed keeps the input for Read, and does not watch the socket for it.
	// Next: awaited when a task waits, or unclaimed after OnEOF.
	claimed
	// awaited is claimed with the socket watched. It lasts between reads, which saves two
	// system calls on each. Next: claimed when an event goes unused, or unclaimed after OnEOF.
	awaited
)

// A readState says whether more input can follow what is buffered.
type readState uint8

const (
	// receiving can get more. Next: inputEnded.
	receiving readState = iota
	// inputEnded has found an EOF or a failure, which comes after the buffered bytes.
	// With TLS that can be before the socket's own end. Next: eofReported.
	inputEnded
	// eofReported has called the function given to OnEOF.
	eofReported
)

// A socketInput is what is known of the socket's receive queue.
type socketInput uint8

const (
	// maybeReadable is worth a read. Next: either of the others.
	maybeReadable socketInput = iota
	// drained was empty at the last read. Next: maybeReadable at an event, or exhausted.
	drained
	// exhausted has returned an EOF or a failure.
	exhausted
)

// A delivery says what is going on between the buffered input and OnData.
type delivery uint8

const (
	// notDelivering waits for new bytes. Next: either of the others.
	notDelivering delivery = iota
	// delivering is a call of OnData, during which the buffer is set aside. Next: either of the others.
	delivering
	// deliveryDue will offer the buffered input again, even with no new bytes. Next: either of the others.
	deliveryDue
)

// A writeState is a stage of the sending direction. The user can send in those before eofPending.
type writeState uint8

const (
	// nothingSent is a connection on which the user has yet to send. Next: writable, or what may follow that.
	nothingSent writeState = iota
	// writable has no Write in progress. Next: midWrite, cutShort, eofPending or writeFailed.
	writable
	// cutShort is writable, but what was sent is incomplete: a Write was interrupted, or the
	// handler panicked. Next: writable after a Send, midWrite, resetPending after a close,
	// eofPending after CloseWrite, or writeFailed.
	cutShort
	// midWrite has a Write in progress. What Send queues must wait for its end.
	// Next: writable, cutShort or writeFailed.
	midWrite
	// eofPending will send an EOF after the buffered bytes. Next: eofSent or writeFailed.
	eofPending
	// eofPostponed follows a CloseWrite while TLS is starting. Only the handshake can send.
	// Next: eofPending when that ends, or writeFailed.
	eofPostponed
	// eofSent has shut down the sending direction.
	eofSent
	// resetPending will reset the connection once the peer has the buffered bytes, so that
	// it cannot take them for a whole stream. Next: writeFailed.
	resetPending
	// writeFailed has met an error, which is in ending.writeErr, and has dropped what was unsent.
	writeFailed
)

// A socketRoom is what is known of the socket's send queue.
type socketRoom uint8

const (
	// maybeWritable is worth a write. Next: socketFull.
	maybeWritable socketRoom = iota
	// socketFull took less than it was offered, and is watched. Next: maybeWritable at an event.
	socketFull
)
