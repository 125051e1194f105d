package loopstd

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestEachItemWakesOneOfManyWaitersInOrder(t *testing.T) {
	const waiters = 1000
	l := testutil.Must(loop.New())
	defer func() { testutil.Check(t, l.Close()) }()
	synctest.Test(t, func(t *testing.T) {
		var s socket
		s.init(newBridge(l), nil, nil, nil)
		var done sync.WaitGroup
		items, checks, served := 0, 0, 0
		for i := range waiters {
			done.Go(func() {
				s.lock()
				defer s.unlock()
				testutil.Check(t, s.await(&s.readers, func() bool { checks++; return items > 0 }))
				testutil.Equal(t, served, i)
				items, served = items-1, served+1
			})
			synctest.Wait()
		}
		for range waiters {
			testutil.Check(t, s.SetDeadline(time.Now().Add(time.Hour)))
			s.lock()
			items++
			s.unlock()
			synctest.Wait()
		}
		done.Wait()
		if checks > 10*waiters {
			t.Errorf("%d waiters checked for an item %d times", waiters, checks)
		}
	})
}
