package main

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

// A fakeHeap is what a heapGuard measures.
type fakeHeap struct{ live, garbage, collections int }

// guard has the store's next allocation measure h.
func (h *fakeHeap) guard(f fixture) {
	f.store.heap.unmeasured = measureEvery
	f.store.heap.measure = func() int { return h.live + h.garbage }
	f.store.heap.collect = func() { h.garbage, h.collections = 0, h.collections+1 }
}

func TestGarbageIsCollectedAndCostsNoClientAnything(t *testing.T) {
	withServer(t, func(f fixture) {
		h := fakeHeap{live: refuseAbove, garbage: refuseAbove}
		h.guard(f)
		f.dial().ask("SET k v|", "+OK|")
		testutil.Equal(t, h.collections, 1)
	})
}

func TestStoreAllocatesNothingWhileTheProcessIsTooLarge(t *testing.T) {
	withServer(t, func(f fixture) {
		p := f.dial()
		p.ask("SET k one|SET lease me EX 9|", "+OK|+OK|")
		h := fakeHeap{live: refuseAbove + 1}
		h.guard(f)
		p.ask("SET new v|SET k 1|RPUSH l a|PEXPIRE k 5|", strings.Repeat("-"+string(errFull)+"|", 4))
		h.guard(f)
		p.ask("SET k two|GET k|PEXPIRE lease 9000|DEL k|", "+OK|$3|two|:1|:1|")
		testutil.Equal(t, h.collections, 1)

		h.live, h.garbage = 0, h.live
		f.sleep(retryEvery)
		p.ask("SET new v|", "+OK|")
	})
}

func TestKeysTakeAboutTheMemoryThatTheyAreChargedFor(t *testing.T) {
	withServer(t, func(f fixture) {
		before := testutil.LiveHeap()
		for i := range 20_000 {
			f.store.expire(f.store.set(nil, []byte(strconv.Itoa(i)), []byte("v")), 1000)
		}
		if used, charged := testutil.LiveHeap()-before, int64(maxStore-f.store.room); used > charged+charged/8 {
			t.Errorf("the keys take %d bytes, and are charged %d", used, charged)
		}
	})
}

func TestListGivesBackTheMemoryOfWhatIsPopped(t *testing.T) {
	const items = 100_000
	withServer(t, func(f fixture) {
		before := testutil.LiveHeap()
		e := f.store.push(nil, []byte("l"), slices.Repeat([][]byte{{'x'}}, items))
		for range items - 1 {
			f.store.pop(e)
		}
		if kept := testutil.LiveHeap() - before; kept > items {
			t.Errorf("a list of one item keeps %d bytes", kept)
		}
	})
}
