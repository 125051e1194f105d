package loopsync_test

import (
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/harness"
)

func TestMain(m *testing.M) { testutil.Main(m) }

var inTask = harness.InTask
