package container_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/testutil"
)

type waker struct {
	id    int
	woken *[]int
}

func (w waker) Wake() { *w.woken = append(*w.woken, w.id) }

func TestWaitersAgreeWithASlice(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	var set container.Waiters[waker]
	var model, woken []int
	for range 50_000 {
		w := waker{rng.IntN(8), &woken}
		switch op := rng.IntN(40); {
		case op == 0:
			set.WakeAll()
			if !slices.Equal(woken, model) {
				t.Fatalf("woke %v, want %v", woken, model)
			}
			model, woken = nil, nil
		case op < 8:
			testutil.Equal(t, set.WakeFirst(), len(model) > 0)
			if first := model[:min(1, len(model))]; !slices.Equal(woken, first) {
				t.Fatalf("woke %v, want %v", woken, first)
			}
			model, woken = model[len(woken):], nil
		case op < 20:
			testutil.Equal(t, set.Remove(w), slices.Contains(model, w.id))
			model = slices.DeleteFunc(model, func(id int) bool { return id == w.id })
		default:
			set.Add(w)
			if !slices.Contains(model, w.id) {
				model = append(model, w.id)
			}
		}
		testutil.Equal(t, set.Empty(), len(model) == 0)
	}
}

func TestWaitersThatComeAndGoLeaveNothingBehind(t *testing.T) {
	var set container.Waiters[waker]
	set.Add(waker{id: -1})
	set.Add(waker{id: -2})
	before := testutil.LiveHeap()
	for id := range 200_000 {
		set.Add(waker{id: id + 1})
		set.Remove(waker{id: id + 1})
	}
	if kept := testutil.LiveHeap() - before; kept > 1<<20 {
		t.Errorf("two waiters keep %d bytes", kept)
	}
	testutil.Equal(t, set.Empty(), false)
}
