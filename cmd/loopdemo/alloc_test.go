//go:build !race

package main

import (
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestCommandsOnExistingKeysDoNotAllocate(t *testing.T) {
	requests := []byte(crlf("*3|$3|SET|$1|k|$3|abc|*2|$3|GET|$1|k|PING|SET lease me PX 100|PEXPIRE lease 200|PTTL lease|"))
	withServer(t, func(f fixture) {
		f.dial().ask("PING|", "+PONG|")
		c := f.clients.Front().Value.(*client)
		testutil.Equal(t, testing.AllocsPerRun(100, func() { testutil.Equal(t, f.receive(c, requests), len(requests)) }), 0)
	})
}
