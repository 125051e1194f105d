package sock

import (
	"net"
	"net/netip"
)

// Batchable is implemented by a Packet that may be able to move many datagrams in one system call.
type Batchable interface {
	// StartBatching returns nil if the socket or the kernel cannot. Otherwise the kernel may join the
	// datagrams that arrive, so ReadFrom must not be called again. Each datagram that
	// a Batch had queued and the kernel then refused is reported to refused.
	StartBatching(refused func(to net.Addr, err error)) Batcher
}

// A Batcher reads and writes a UDP socket in batches.
type Batcher interface {
	// Begin borrows the buffers of a batch.
	Begin() Batch
}

// A Batch is one round of reads, and the writes that answer them.
type Batch interface {
	// Read returns some of what has arrived, and reports whether there may be more. The
	// bursts are valid until the next Read or End. With ahead false it takes only one.
	Read(ahead bool) (bursts []Burst, more bool, err error)
	// WriteTo is that of Packet, but may copy the datagram to a queue. Datagrams leave in the order of the calls.
	WriteTo(p []byte, to net.Addr) error
	// Flush sends what is queued. It must come before the socket's Close.
	Flush()
	// End flushes, and gives the buffers back.
	End()
}

// A Burst is one or more consecutive datagrams from one sender, end to end.
type Burst struct {
	Data []byte
	Size int // of each datagram but the last, which may be shorter
	From netip.AddrPort
}
