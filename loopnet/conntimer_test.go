package loopnet_test

import (
	"errors"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestTimersEndWithTheirConnection(t *testing.T) {
	onStreams(t, func(r *rig) {
		_, b := r.pair()
		var events testutil.Events
		spent := b.CallLater(time.Second, events.Func("spent"))
		revived := b.CallLater(time.Second, events.Func("revived"))
		ticker := b.CallEvery(2*time.Second, loop.Burst, events.Func("tick"))
		b.CallLater(5*time.Second, func() { r.check(b.Close()) })
		tied := b.CallLater(5*time.Second, events.Func("due with the close"))
		r.sleep(3 * time.Second)
		revived.Reset(time.Minute)
		r.sleep(3 * time.Second)
		late := b.CallLater(0, events.Func("late"))
		lateTicker := b.CallEvery(time.Second, loop.Skip, events.Func("late tick"))
		for _, tm := range []*loop.Timer{spent, revived, ticker, tied, late, lateTicker} {
			testutil.Equal(r, tm.Reset(time.Second), false)
			testutil.Equal(r, tm.Cancel(), false)
			tm.Reset(time.Second)
		}
		r.sleep(time.Hour)
		events.Want(r, "spent", "revived", "tick", "tick")
	})
}

func TestPanicInATimerEndsItsConnectionAlone(t *testing.T) {
	onBoth(t, tcp, func(r *rig) {
		_, b := r.pair(r.collectErrors())
		b.CallEvery(time.Second, loop.Burst, func() { panic("in a timer") })
		if _, panicked := errors.AsType[*loop.PanicError](r.await(r.closeOf(b))); !panicked {
			r.Error("OnClose did not get the panic")
		}
		r.sleep(time.Minute)
		testutil.Contains(r, r.theError(), "in a timer")
	})
}

func TestSpentTimersOfAConnectionAreFreed(t *testing.T) {
	inWorld(t, tcp, func(r *rig) {
		_, b := r.pair()
		const count = 500
		before := testutil.LiveHeap()
		for range count {
			held := make([]byte, 16<<10)
			b.CallLater(time.Millisecond, func() { held[0]++ })
			b.CallEvery(time.Hour, loop.Burst, func() { held[0]++ }).Cancel()
		}
		r.rest()
		if grown := testutil.LiveHeap() - before; grown > count<<11 {
			r.Errorf("the spent timers hold %d bytes", grown)
		}
		r.check(b.Close())
	})
}
