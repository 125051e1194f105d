package loopnet

import (
	"math/rand/v2"
	"testing"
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
