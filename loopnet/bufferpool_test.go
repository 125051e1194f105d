package loopnet

import (
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestBufferIsAtMostFourTimesItsContents(t *testing.T) {
	var pool bufferPool
	var held [8]*buffer
	dice, filler := rand.New(rand.NewPCG(1, 0)), make([]byte, 1<<19)
	for range 5000 {
		b := &held[dice.IntN(len(held))]
		size := 1 + dice.IntN(1<<dice.IntN(20))
		if dice.IntN(2) == 0 {
			*b = pool.append(*b, filler[:size])
		} else if *b != nil {
			*b = pool.discard(*b, max(0, (*b).len()-size/2))
		}
		if *b != nil && cap((*b).data) > max(smallBufferSize, 4*(*b).len()+3) {
			t.Fatalf("%d bytes keep a buffer of %d", (*b).len(), cap((*b).data))
		}
	}
}

func TestLargeSparesAreBoundedAndLeftToTheCollector(t *testing.T) {
	var pool bufferPool
	var held [maxLargeSpares + 1]*buffer
	for i := range held {
		held[i] = pool.get(maxSpareSize + 1)
	}
	newest := held[maxLargeSpares]
	for i := range held {
		pool.release(&held[i])
	}
	if len(pool.large) != maxLargeSpares || pool.get(maxSpareSize+1) != newest {
		t.Errorf("there are %d spares, or the newest was not used again", len(pool.large))
	}
	runtime.GC()
	if b := pool.large.take(0, math.MaxInt); b != nil {
		t.Error("a spare has outlasted a collection")
	}
}

func TestLoansStayWithinTheirTotal(t *testing.T) {
	l := testutil.Must(loop.New())
	defer func() { testutil.Check(t, l.Close()) }()
	o, memory := New(l).newOrigin(nil), make([]byte, maxLoanTotal/2)
	var conns [3]Conn
	borrow := func(c *Conn) bool {
		c.origin = o
		c.keepInput(&buffer{data: memory[:1000]}, 900)
		return c.in.oversized()
	}
	testutil.Equal(t, [3]bool{borrow(&conns[0]), borrow(&conns[1]), borrow(&conns[2])}, [3]bool{true, true, false})
	conns[0].in = nil
	testutil.Equal(t, borrow(&conns[2]), true)
	o.network.buffers.loans.recall()
	testutil.Equal(t, conns[1].in.oversized() || conns[2].in.oversized(), false)
}

func TestConnFitsIn128Bytes(t *testing.T) {
	if size := reflect.TypeFor[Conn]().Size(); size > 128 {
		t.Errorf("a Conn takes %d bytes, which puts it in a larger size class", size)
	}
}
