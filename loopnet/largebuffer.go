package loopnet

import (
	"slices"
	"time"
	"weak"
)

const (
	// maxLargeSpares is how many emptied buffers of over maxSpareSize a loop remembers.
	maxLargeSpares = 64
	// With minLargeInput bytes unconsumed, a connection is taken to be receiving a large frame.
	minLargeInput = readSize / 2
	// largeReadSize is the most that one read adds to such a frame.
	largeReadSize = 1 << 20
	// maxLoanTotal bounds the sum of the sizes of the buffers that a loop has on loan.
	maxLoanTotal = 64 << 20
	// loanTime is the longest that a loan lasts, in real time.
	loanTime = 250 * time.Millisecond
)

// largeSpares remembers emptied buffers that are too large to keep. They are garbage like any
// other, which the next collection frees, but until then they can be used again.
type largeSpares []largeSpare // the newest is last

type largeSpare struct {
	buffer weak.Pointer[buffer]
	size   int // its capacity; a look at the buffer itself could keep it through a collection
}

func (spares *largeSpares) put(b *buffer) {
	if len(*spares) == maxLargeSpares {
		*spares = slices.Delete(*spares, 0, 1)
	}
	*spares = append(*spares, largeSpare{weak.Make(b), cap(b.data)})
}

// take removes the largest spare that holds from least to most bytes. It returns nil if there is none.
func (spares *largeSpares) take(least, most int) *buffer {
	for {
		best, bestSize := -1, least
		for i, spare := range *spares {
			if bestSize <= spare.size && spare.size <= most {
				best, bestSize = i, spare.size
			}
		}
		if best < 0 {
			return nil
		}
		b := (*spares)[best].buffer.Value()
		*spares = slices.Delete(*spares, best, best+1)
		if b != nil {
			return b
		}
	}
}

// loans knows the connections whose input may be in a buffer of over four times its size. A frame
// that grows by doubling is copied once more in all, and one that starts in a large buffer is not.
//
// There are none on virtual time, where a loop can be idle for hours in no real time.
type loans struct {
	borrowers []*Conn
	timerSet  bool // recall is due
}

// creditFor ends any loan to c, and returns the size of the largest buffer that c may borrow.
func (l *loans) creditFor(c *Conn) int {
	if c.origin.network.lender.overwrites {
		return 0
	}
	l.borrowers = slices.DeleteFunc(l.borrowers, func(other *Conn) bool { return other == c || !other.in.oversized() })
	credit := maxLoanTotal
	for _, other := range l.borrowers {
		credit -= cap(other.in.data)
	}
	return credit
}

// add records a loan that creditFor has allowed. Its timer is not the loop's, so that the user never sees it.
func (l *loans) add(c *Conn) {
	l.borrowers = append(l.borrowers, c)
	if !l.timerSet {
		l.timerSet = true
		inner := c.origin.network.inner
		time.AfterFunc(loanTime, func() { inner.Notify(l.recall) })
	}
}

// recall ends every loan. A frame that is still arriving borrows again when it next grows.
func (l *loans) recall() {
	for _, c := range l.borrowers {
		c.fitInput()
	}
	*l = loans{}
}

// fitInput moves the input to a buffer that suits it, if the present one is on loan.
func (c *Conn) fitInput() {
	if c.in.oversized() {
		c.in = c.buffers().discard(c.in, 0)
	}
}

// inLargeFrame reports whether OnData is waiting for the rest of a large frame.
func (c *Conn) inLargeFrame() bool { return c.in.len() >= minLargeInput && c.consumer() == callback }

// reserveInput makes room for n more bytes of input. A large frame borrows the largest spare, as it may need that.
func (c *Conn) reserveInput(n int) {
	pool := c.buffers()
	if c.inLargeFrame() && n > c.in.room() {
		if b := pool.large.take(2*(c.in.len()+n), pool.loans.creditFor(c)); b != nil {
			c.in = pool.moveTo(b, c.in)
			pool.loans.add(c)
		} else {
			c.fitInput() // creditFor has ended any loan
		}
	}
	c.in = pool.reserve(c.in, n)
}

// keepInput makes c.in what is left of in after OnData has consumed n bytes.
// The start of one large frame stays in the buffer of the last, as a loan.
func (c *Conn) keepInput(in *buffer, n int) {
	pool := c.buffers()
	in.start += n
	if in.len() == 0 || cap(in.data) <= maxSpareSize || !in.oversized() || cap(in.data) > pool.loans.creditFor(c) {
		c.in = pool.discard(in, 0)
		return
	}
	if in.start >= in.len() {
		in.moveToFront()
	}
	c.in = in
	pool.loans.add(c)
}

// fillInPlace is fill for a large frame in the clear. It reads straight into c.in.
func (c *Conn) fillInPlace() (gotBytes bool) {
	size := c.readRoom()
	c.reserveInput(size)
	if size == readSize && !c.origin.network.lender.overwrites { // in a simulation the spares must not steer the reads
		size = max(size, min(c.in.room(), largeReadSize, c.origin.ReceiveLimit-c.in.len()))
	}
	in := c.in
	n, err := c.readSocket(in.data[len(in.data):][:size])
	if err != nil {
		c.noteReadError(err)
		return false
	}
	in.data = in.data[:len(in.data)+n]
	return true
}
