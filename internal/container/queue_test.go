package container_test

import (
	"math/rand/v2"
	"runtime"
	"testing"
	"weak"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/testutil"
)

func TestQueueAgreesWithASlice(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	var q container.Queue[int]
	var model []int
	for i := range 20_000 {
		if filling := i/500%2 == 0; len(model) == 0 || (rng.IntN(3) > 0) == filling {
			q.Push(i)
			model = append(model, i)
			at := rng.IntN(len(model))
			testutil.Equal(t, *q.At(at), model[at])
		} else {
			testutil.Equal(t, q.Pop(), model[0])
			model = model[1:]
		}
		testutil.Equal(t, q.Len(), len(model))
	}
}

func TestQueueLetsGoOfWhatItPopped(t *testing.T) {
	var q container.Queue[*[64]byte]
	q.Push(new([64]byte))
	popped := weak.Make(q.Pop())
	runtime.GC()
	testutil.Equal(t, popped.Value(), nil)
	runtime.KeepAlive(&q)
}

func TestEmptiedQueueGivesALargeRingBack(t *testing.T) {
	var q container.Queue[int]
	before := testutil.LiveHeap()
	for i := range 1 << 20 {
		q.Push(i)
	}
	for q.Len() > 0 {
		q.Pop()
	}
	if kept := testutil.LiveHeap() - before; kept > 1<<20 {
		t.Errorf("an empty queue keeps %d bytes", kept)
	}
	q.Push(1)
	testutil.Equal(t, q.Pop(), 1)
}
