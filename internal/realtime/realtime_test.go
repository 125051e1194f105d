package realtime_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func TestInBubble(t *testing.T) {
	testutil.Equal(t, realtime.InBubble(), false)
	synctest.Test(t, func(t *testing.T) { testutil.Equal(t, realtime.InBubble(), true) })
}

func TestRealTimeAndBubbleTimeAreApart(t *testing.T) {
	outside := realtime.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(24 * time.Hour)
		virtual, start := time.Now(), realtime.Now()
		if passed := start - outside; passed.Abs() > time.Hour {
			t.Errorf("a virtual day took %v of real time", passed)
		}
		for realtime.Now()-start < time.Millisecond {
			realtime.Sleep(time.Millisecond)
		}
		testutil.Equal(t, time.Since(virtual), 0)
	})
}
