package loopnet_test

import (
	"os"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestLoopClosesThoughEachClosedSocketOpensAnother(t *testing.T) {
	for name, reopen := range map[string]func(n *loopnet.Network, again func()){
		"a hook": func(n *loopnet.Network, again func()) {
			testutil.Must(n.ListenPacket("udp", "127.0.0.1:0")).Close()
			n.Loop().OnClose(func() error { again(); return nil })
		},
		"a connection's OnClose": func(n *loopnet.Network, again func()) {
			r, w, err := os.Pipe()
			testutil.Check(t, err)
			defer r.Close()
			defer w.Close()
			if c, err := n.FileConn(w); err == nil {
				c.OnClose(func(error) { again() })
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := testutil.Must(loop.New())
			var again func()
			again = func() { reopen(loopnet.New(l), again) }
			again()
			testutil.Contains(t, l.Close(), "Close gave up")
		})
	}
}
