package loopnet

import (
	"io"
	"math"
	"math/bits"
	"sync"

	"github.com/tickloop/tickloop/internal/container"
)

const (
	// readSize is the most that one read takes, except within a large frame. It holds any UDP datagram.
	readSize = 64 << 10
	// An emptied buffer is kept if it is at most maxSpareSize, up to maxSpareTotal for the loop.
	maxSpareSize  = minBufferSize << (sizeClasses - 1) // 256 KiB
	maxSpareTotal = 8 << 20
	sizeClasses   = 11
	// A buffer of up to smallBufferSize is not worth replacing with a smaller one.
	smallBufferSize = 4 << 10
	minBufferSize   = 256
)

// A buffer is a queue of bytes. A connection holds one only while it is not empty.
type buffer struct {
	data  []byte
	start int
}

func (b *buffer) bytes() []byte { return b.data[b.start:] }

// len is zero for a nil buffer.
func (b *buffer) len() int {
	if b == nil {
		return 0
	}
	return len(b.data) - b.start
}

// room returns how many more bytes fit after the contents.
func (b *buffer) room() int { return cap(b.data) - len(b.data) }

// oversized reports whether a much smaller buffer would do. It is false for a nil one.
func (b *buffer) oversized() bool {
	return b != nil && cap(b.data) > smallBufferSize && b.len() < cap(b.data)/4
}

func (b *buffer) moveToFront() { b.data, b.start = append(b.data[:0], b.bytes()...), 0 }

// readFrom makes one read into the room that has been reserved.
func (b *buffer) readFrom(r io.Reader) error {
	n, err := r.Read(b.data[len(b.data):cap(b.data)])
	b.data = b.data[:len(b.data)+n]
	return err
}

// The bufferPool holds a loop's spare buffers, so that an idle connection needs none.
//
// A buffer that it has filled or emptied has a capacity of at most smallBufferSize, or four times
// its contents. So the limits that count bytes bound memory too. Only loans are larger.
type bufferPool struct {
	spares    [sizeClasses]container.FreeList[*buffer] // those of index i hold minBufferSize<<i bytes
	spareSize int
	large     largeSpares
	loans     loans
}

// sizeClass returns the index of the smallest spares that hold size bytes.
func sizeClass(size int) int { return bits.Len(uint(max(size, 1)-1) / minBufferSize) }

// reserve makes room for n more bytes in b, which may be nil, and returns the buffer that replaces b.
// It moves the contents to the front if that frees as many bytes as it moves, and otherwise to a larger buffer.
func (pool *bufferPool) reserve(b *buffer, n int) *buffer {
	switch held := b.len(); {
	case b == nil:
		return pool.get(n)
	case n <= b.room():
	case b.start >= held && held+n <= cap(b.data):
		b.moveToFront()
	default:
		return pool.moveTo(pool.get(max(2*held, held+n)), b)
	}
	return b
}

// append adds p to b, which may be nil, and returns the buffer that replaces b.
func (pool *bufferPool) append(b *buffer, p []byte) *buffer {
	b = pool.reserve(b, len(p))
	b.data = append(b.data, p...)
	return b
}

// discard drops the first n bytes of b, and returns the buffer that replaces b.
// That is nil if nothing is left, and a smaller one if little is.
func (pool *bufferPool) discard(b *buffer, n int) *buffer {
	b.start += n
	switch {
	case b.len() == 0:
		pool.release(&b)
	case b.oversized():
		b = pool.moveTo(pool.get(b.len()), b)
	}
	return b
}

// moveTo gives the contents of old to the empty buffer b, and returns b.
func (pool *bufferPool) moveTo(b, old *buffer) *buffer {
	b.data = append(b.data, old.bytes()...)
	pool.release(&old)
	return b
}

// get returns an empty buffer that holds size bytes, and unless it is small no more than twice that.
func (pool *bufferPool) get(size int) *buffer {
	if size > maxSpareSize {
		if b := pool.large.take(size, 2*size); b != nil {
			return b
		}
		return &buffer{data: make([]byte, 0, size)}
	}
	class := sizeClass(size)
	b, ok := pool.spares[class].Get()
	if !ok {
		return &buffer{data: make([]byte, 0, minBufferSize<<class)}
	}
	pool.spareSize -= cap(b.data)
	return b
}

// release takes back *held, if there is one, and clears it.
func (pool *bufferPool) release(held **buffer) {
	b := *held
	if b == nil {
		return
	}
	*held, b.data, b.start = nil, b.data[:0], 0
	switch size := cap(b.data); {
	case size > maxSpareSize:
		pool.large.put(b)
	case pool.spareSize+size <= maxSpareTotal:
		pool.spares[sizeClass(size)].Put(b, math.MaxInt) // their total size is the limit
		pool.spareSize += size
	}
}

// scratchPool lends space to read into. All loops share it, so that the many hosts of a simulation share one buffer.
var scratchPool = sync.Pool{New: func() any { return new([readSize]byte) }}

func borrowScratch() *[readSize]byte { return scratchPool.Get().(*[readSize]byte) }
