package loopnet

import (
	"io"
	"math"
	"math/bits"
	"sync"

	"github.com/tickloop/tickloop/internal/container"
)

const (
	// readSize is the most that one read takes, and holds any UDP datagram.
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

// readFrom makes one read into the room that has been reserved.
func (b *buffer) readFrom(r io.Reader) error {
	n, err := r.Read(b.data[len(b.data):cap(b.data)])
	b.data = b.data[:len(b.data)+n]
	return err
}

// The bufferPool holds a loop's spare buffers, so that an idle connection needs none.
//
// A buffer that it has filled or emptied has a capacity of at most smallBufferSize, or four times
// its contents. So the limits that count bytes bound memory too.
type bufferPool struct {
	spares    [sizeClasses]container.FreeList[*buffer] // those of index i hold minBufferSize<<i bytes
	spareSize int
}

// sizeClass returns the index of the smallest spares that hold size bytes.
func sizeClass(size int) int { return bits.Len(uint(max(size, 1)-1) / minBufferSize) }

// reserve makes room for n more bytes in b, which may be nil, and returns the buffer that replaces b.
// It moves the contents to the front if that frees as many bytes as it moves, and otherwise to a larger buffer.
func (pool *bufferPool) reserve(b *buffer, n int) *buffer {
	switch held := b.len(); {
	case b == nil:
		return pool.get(n)
	case n <= cap(b.data)-len(b.data):
	case b.start >= held && held+n <= cap(b.data):
		b.data, b.start = append(b.data[:0], b.bytes()...), 0
	default:
		return pool.move(b, max(2*held, held+n))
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
	switch size, room := b.len(), cap(b.data); {
	case size == 0:
		pool.release(&b)
	case room > smallBufferSize && size < room/4:
		b = pool.move(b, size)
	}
	return b
}

// move returns a buffer that suits size bytes, with the contents of old, which may be nil.
func (pool *bufferPool) move(old *buffer, size int) *buffer {
	b := pool.get(size)
	if old != nil {
		b.data = append(b.data, old.bytes()...)
		pool.release(&old)
	}
	return b
}

func (pool *bufferPool) get(size int) *buffer {
	if size > maxSpareSize {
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
	*held = nil
	if b != nil && cap(b.data) <= maxSpareSize && pool.spareSize+cap(b.data) <= maxSpareTotal {
		b.data, b.start = b.data[:0], 0
		pool.spares[sizeClass(cap(b.data))].Put(b, math.MaxInt) // their total size is the limit
		pool.spareSize += cap(b.data)
	}
}

// scratchPool lends space to read into. All loops share it, so that the many hosts of a simulation share one buffer.
var scratchPool = sync.Pool{New: func() any { return new([readSize]byte) }}

func borrowScratch() *[readSize]byte { return scratchPool.Get().(*[readSize]byte) }
