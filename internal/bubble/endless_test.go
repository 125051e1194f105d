package bubble_test

import (
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/bubble"
	"github.com/tickloop/tickloop/internal/testutil"
)

func TestEitherLimitMakesATestEndless(t *testing.T) {
	const twoYears, jumps = 2 * 365 * 24 * time.Hour, 100_000_000
	testutil.Equal(t, bubble.Endless(time.Second, twoYears-1, jumps-1), "")
	testutil.Contains(t, bubble.Endless(time.Second, twoYears, 1), "no end in sight")
	testutil.Contains(t, bubble.Endless(time.Second, time.Minute, jumps), "no end in sight", "100000000 jumps")
}
