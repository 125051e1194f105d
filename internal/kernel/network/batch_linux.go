package network

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/sock"
)

// This file moves UDP datagrams in batches. Recvmmsg and sendmmsg take many messages in one call.
// With receive and segmentation offload (GRO and GSO) a message is itself a burst of datagrams
// of one size, which crosses the network stack only once.

const (
	// batchMessages is how many messages one system call takes.
	batchMessages = 32
	// readSlotSize holds any message. The odd cache line keeps the slots out of each other's cache sets.
	readSlotSize = 64<<10 + 64
	// readControlSize has room for UDP_GRO behind all the timestamps and counts that a Control function can ask for.
	readControlSize = 384

	// maxQueuedSize is the payload of an Ethernet frame. A larger datagram is seldom worth copying.
	maxQueuedSize = 1472
	// A burst has at most these many datagrams and bytes, in every kernel that has GSO.
	maxSegments  = 64
	maxBurstSize = 65507
)

// A batcher is the sock.Batcher of a UDP socket.
type batcher struct {
	*packet
	refused  func(to net.Addr, err error)
	queues   bool // writes may be put off
	fromIPv4 bool // the family of the latest sender, which the socket can therefore reach
	// maxSegment is the largest datagram that may begin a burst. It is zero without
	// GSO, and shrinks when a route or a device refuses a burst.
	maxSegment int
}

// StartBatching implements sock.Batchable.
func (s *packet) StartBatching(refused func(to net.Addr, err error)) sock.Batcher {
	if !s.isIP() || !hasCall(unix.SYS_RECVMMSG) || !hasCall(unix.SYS_SENDMMSG) {
		return nil
	}
	if s.sharing == exclusive { // another holder would take a burst for one datagram
		_ = unix.SetsockoptInt(s.fd(), unix.IPPROTO_UDP, unix.UDP_GRO, 1) // without it, each burst is one datagram
	}
	b := &batcher{packet: s, refused: refused}
	// With these options a send also collects the error of an earlier one, and sendmmsg would discard that.
	b.queues = orZero(unix.GetsockoptInt(s.fd(), unix.IPPROTO_IP, unix.IP_RECVERR)) == 0 &&
		orZero(unix.GetsockoptInt(s.fd(), unix.IPPROTO_IPV6, unix.IPV6_RECVERR)) == 0
	// A kernel with no GSO would ignore the request, and send a burst as one datagram.
	if size, err := unix.GetsockoptInt(s.fd(), unix.IPPROTO_UDP, unix.UDP_SEGMENT); err == nil && size == 0 {
		b.maxSegment = maxQueuedSize
	}
	return b
}

// hasCall reports whether recvmmsg or sendmmsg gets as far as looking at its descriptor.
func hasCall(call uintptr) bool {
	_, err := transferMessages(call, -1, nil)
	return err == unix.EBADF
}

// A messageHeader is the kernel's struct mmsghdr.
type messageHeader struct {
	unix.Msghdr
	size uint32
}

// transferMessages is a raw call, which MSG_DONTWAIT keeps from blocking.
func transferMessages(call uintptr, fd int, headers []messageHeader) (int, error) {
	return rawResult(unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(headers))), uintptr(len(headers)), unix.MSG_DONTWAIT, 0, 0))
}

// A batch is the sock.Batch of a UDP socket. Only the pages that datagrams reach take up memory.
type batch struct {
	*batcher
	in  inbox
	out outbox
}

var batchPool = sync.Pool{New: func() any {
	b := new(batch)
	b.in.init()
	b.out.init()
	return b
}}

func (s *batcher) Begin() sock.Batch {
	b := batchPool.Get().(*batch)
	b.batcher = s
	return b
}

func (b *batch) End() {
	b.Flush()
	b.batcher = nil
	batchPool.Put(b)
}

// An inbox has the buffers of recvmmsg.
type inbox struct {
	headers  [batchMessages]messageHeader
	vectors  [batchMessages]unix.Iovec
	bursts   [batchMessages]sock.Burst
	controls [batchMessages][readControlSize]byte
	names    [batchMessages]rawIPSockaddr
	slots    *[batchMessages][readSlotSize]byte
}

func (in *inbox) init() {
	in.slots = new([batchMessages][readSlotSize]byte)
	for i := range in.headers {
		in.vectors[i].Base = &in.slots[i][0]
		in.vectors[i].SetLen(readSlotSize)
		in.headers[i].Msghdr = unix.Msghdr{Name: (*byte)(unsafe.Pointer(&in.names[i])), Iov: &in.vectors[i], Iovlen: 1, Control: &in.controls[i][0]}
		in.headers[i].resetLengths()
	}
}

// resetLengths restores the fields in which a read has left its results.
func (h *messageHeader) resetLengths() {
	h.Namelen, h.Controllen = unix.SizeofSockaddrInet6, readControlSize
}

func (b *batch) Read(ahead bool) (bursts []sock.Burst, more bool, err error) {
	in := &b.in
	headers := in.headers[:]
	if !ahead || b.sharing != exclusive { // what this holder leaves when it closes is for the others
		headers = headers[:1]
	}
	n, err := transferMessages(unix.SYS_RECVMMSG, b.fd(), headers)
	b.noteResult(err)
	if err != nil {
		return nil, false, err
	}
	for i := range n {
		h := &headers[i]
		data := in.slots[i][:h.size]
		in.bursts[i] = sock.Burst{Data: data, Size: segmentSize(in.controls[i][:h.Controllen], len(data)), From: in.names[i].addrPort()}
		h.resetLengths()
	}
	b.fromIPv4 = in.bursts[n-1].From.Addr().Is4()
	return in.bursts[:n], n == len(headers), nil
}

// segmentSize returns the size of the datagrams in a message of the given size, from its control messages.
func segmentSize(control []byte, whole int) int {
	for len(control) >= unix.SizeofCmsghdr {
		h, data, rest, err := unix.ParseOneSocketControlMessage(control)
		if err != nil {
			break
		}
		if h.Level == unix.IPPROTO_UDP && h.Type == unix.UDP_GRO && len(data) >= 4 {
			return int(binary.NativeEndian.Uint32(data))
		}
		control = rest
	}
	return whole
}

// An outbox has the datagrams that are queued, and the buffers of sendmmsg.
type outbox struct {
	bursts   []queuedBurst // at most batchMessages
	data     []byte        // of all the bursts, end to end
	headers  [batchMessages]messageHeader
	vectors  [batchMessages]unix.Iovec
	controls [batchMessages]segmentControl
	names    [batchMessages]rawIPSockaddr
}

// A queuedBurst is consecutive datagrams for one receiver. They are of one size, but the last may be shorter.
type queuedBurst struct {
	to          netip.AddrPort
	data        []byte
	size, count int
}

// A segmentControl is the control message that has the kernel cut a message into datagrams.
type segmentControl struct {
	unix.Cmsghdr
	size uint16
}

func (out *outbox) init() {
	out.bursts, out.data = make([]queuedBurst, 0, batchMessages), make([]byte, 0, maxBurstSize)
	for i := range out.headers {
		out.controls[i].Level, out.controls[i].Type = unix.IPPROTO_UDP, unix.UDP_SEGMENT
		out.controls[i].SetLen(unix.CmsgLen(2))
		out.headers[i].Msghdr = unix.Msghdr{
			Name: (*byte)(unsafe.Pointer(&out.names[i])), Iov: &out.vectors[i], Iovlen: 1, Control: (*byte)(unsafe.Pointer(&out.controls[i])),
		}
	}
}

func (b *batch) WriteTo(p []byte, addr net.Addr) error {
	out, to := &b.out, sock.AddrPort(addr)
	if !b.mayQueue(len(p), to) {
		b.Flush()
		return b.packet.WriteTo(p, addr)
	}
	if len(out.data)+len(p) > maxBurstSize {
		b.Flush()
	}
	if len(out.bursts) == 0 || !out.bursts[len(out.bursts)-1].takes(len(p), to, b.maxSegment) {
		if len(out.bursts) == batchMessages {
			b.Flush()
		}
		out.bursts = append(out.bursts, queuedBurst{to: to, data: out.data[len(out.data):], size: len(p)})
	}
	last := &out.bursts[len(out.bursts)-1]
	out.data = append(out.data, p...)
	last.data = last.data[:len(last.data)+len(p)]
	last.count++
	return nil
}

// mayQueue reports whether the size and the address are ordinary. The kernel judges any others at once.
func (b *batch) mayQueue(size int, to netip.AddrPort) bool {
	ip := to.Addr()
	return b.queues && size > 0 && size <= maxQueuedSize &&
		to.Port() != 0 && ip.IsValid() && !ip.IsUnspecified() && ip.Is4() == b.fromIPv4 && ip.Zone() == ""
}

// takes reports whether a datagram can join the end of q.
func (q *queuedBurst) takes(size int, to netip.AddrPort, maxSegment int) bool {
	endsShort := len(q.data) < q.count*q.size
	return to == q.to && size <= q.size && !endsShort && q.size <= maxSegment && q.count < maxSegments
}

func (b *batch) Flush() {
	out := &b.out
	for i := range out.bursts {
		out.describe(i, b.ipv6)
	}
	for sent := 0; sent < len(out.bursts); {
		n, err := transferMessages(unix.SYS_SENDMMSG, b.fd(), out.headers[sent:len(out.bursts)])
		if err != nil { // only the first message of a call fails it
			b.retrySingly(out.bursts[sent], err)
			n = 1
		}
		sent += n
	}
	out.bursts, out.data = out.bursts[:0], out.data[:0]
}

// describe fills in the header of burst i.
func (out *outbox) describe(i int, ipv6 bool) {
	q, h := &out.bursts[i], &out.headers[i]
	nameSize, _ := out.names[i].set(q.to, ipv6) // it fails only for a zone
	h.Namelen, h.Controllen = uint32(nameSize), 0
	out.vectors[i].Base = &q.data[0]
	out.vectors[i].SetLen(len(q.data))
	if q.count > 1 {
		out.controls[i].size = uint16(q.size)
		h.SetControllen(int(unsafe.Sizeof(out.controls[i])))
	}
}

// retrySingly follows the refusal of q. A route or a device may refuse a burst and take its datagrams one by one.
func (b *batch) retrySingly(q queuedBurst, cause error) {
	to := UDPAddr(q.to)
	if q.count == 1 {
		b.refused(to, cause)
		return
	}
	lacksGSO := cause == unix.EINVAL || cause == unix.EMSGSIZE || cause == unix.EIO
	for p := range slices.Chunk(q.data, q.size) {
		if err := b.packet.WriteTo(p, to); err != nil {
			b.refused(to, err)
		} else if lacksGSO && len(p) == q.size {
			b.maxSegment = min(b.maxSegment, q.size-1)
		}
	}
}
