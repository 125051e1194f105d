package loopnet

import "sync"

const (
	// readSize is the most that one read takes, and holds any UDP datagram.
	readSize = 64 << 10
	// An emptied buffer is kept if it is at most maxSpareSize, up to maxSpareTotal for the loop.
	maxSpareSize  = 256 << 10
	maxSpareTotal = 8 << 20
	minBufferSize = 256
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

func (b *buffer) discard(n int) { b.start += n }

// append adds p. To make room it moves the contents to the front if that frees as
// many bytes as it moves, and otherwise to an array of twice their size.
func (b *buffer) append(p []byte) {
	if len(p) > cap(b.data)-len(b.data) {
		held := b.bytes()
		if b.start < len(held) || len(held)+len(p) > cap(b.data) {
			b.data = make([]byte, 0, max(2*len(held), len(held)+len(p), minBufferSize))
		}
		b.data, b.start = append(b.data[:0], held...), 0
	}
	b.data = append(b.data, p...)
}

// The bufferPool holds a loop's spare buffers, so that an idle connection needs none.
type bufferPool struct {
	spare     []*buffer
	spareSize int
}

// append adds p to b, which may be nil.
func (pool *bufferPool) append(b *buffer, p []byte) *buffer {
	if b == nil {
		b = pool.get()
	}
	b.append(p)
	return b
}

func (pool *bufferPool) get() *buffer {
	last := len(pool.spare) - 1
	if last < 0 {
		return new(buffer)
	}
	b := pool.spare[last]
	pool.spare[last], pool.spare = nil, pool.spare[:last]
	pool.spareSize -= cap(b.data)
	return b
}

// release takes back *held, if there is one, and clears it.
func (pool *bufferPool) release(held **buffer) {
	b := *held
	*held = nil
	if b != nil && cap(b.data) <= maxSpareSize && pool.spareSize+cap(b.data) <= maxSpareTotal {
		b.data, b.start = b.data[:0], 0
		pool.spare = append(pool.spare, b)
		pool.spareSize += cap(b.data)
	}
}

// scratchPool lends space to read into. All loops share it, so that the many hosts of a simulation share one buffer.
var scratchPool = sync.Pool{New: func() any { return new([readSize]byte) }}

func borrowScratch() *[readSize]byte { return scratchPool.Get().(*[readSize]byte) }
