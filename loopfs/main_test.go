package loopfs_test

import (
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/harness"
)

func TestMain(m *testing.M) { testutil.Main(m) }

var (
	inWorld     = harness.InWorld
	onRealDisk  = harness.OnRealDisk
	onBothDisks = harness.OnBothDisks
	cancelled   = harness.Cancelled
)
