package poller_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/poller"
)

func TestTimeoutsAreRealTimeInABubble(t *testing.T) {
	const timeout = 10 * time.Millisecond
	outside := open(t)
	defer time.AfterFunc(longTimeout, outside.Wake).Stop()
	start := time.Now()
	synctest.Test(t, func(t *testing.T) {
		wantEvents(t, outside, timeout)
		time.Sleep(100 * 365 * 24 * time.Hour) // past the real date
		wantEvents(t, open(t), timeout)
	})
	if took := time.Since(start); took < 2*timeout || took >= longTimeout {
		t.Errorf("two waits of %v took %v", timeout, took)
	}
	wantTimeout(t, outside, timeout)
}

func TestWakeWorksInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := open(t)
		for range 20 {
			go p.Wake()
			testutil.Equal(t, len(testutil.Must(p.Wait(poller.Forever))), 0)
		}
	})
}
