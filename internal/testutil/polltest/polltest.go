// Package polltest tells tests what the poller can do. It is apart from testutil, which the poller's own tests import.
package polltest

import (
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/poller"
)

// SkipUnlessRelays skips the test with kqueue. The system's name does not tell, as `make kqueue` runs that on Linux.
func SkipUnlessRelays(t *testing.T) {
	t.Helper()
	p := testutil.Must(poller.New())
	relays := p.Relay(time.Time{}, make(chan struct{}, 1))
	testutil.Check(t, p.Close())
	if !relays {
		t.Skip("only epoll relays its events")
	}
}
