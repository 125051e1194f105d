package conformance

import (
	"context"
	"net"
	"path/filepath"
	"testing"

	"golang.org/x/net/nettest"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopstd"
	"github.com/tickloop/tickloop/looptest"
)

// The suite calls T.Run, which a bubble forbids. A FakeClock gives the same fronts, on real time.
func TestFronts(t *testing.T) {
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(t.TempDir(), "s")} {
		t.Run(network, func(t *testing.T) {
			t.Setenv("TICKLOOP_STALL", "0") // the clock never jumps
			looptest.Run(t, func(task *loop.Task) error {
				return loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
					ln := testutil.Must(n.Listen(network, address))
					nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) {
						c1, err = n.DialContext(ctx, network, ln.Addr().String())
						if err == nil {
							c2, err = ln.Accept()
						}
						return c1, c2, func() {
							c1.Close()
							c2.Close()
						}, err
					})
					return nil
				})
			})
		})
	}
}
