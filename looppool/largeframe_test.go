package looppool_test

import (
	"math/rand/v2"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loopnet"
)

func TestMoveInTheMiddleOfALargeFrame(t *testing.T) {
	const frame, part = 1 << 20, 40_000 // on real time the part stays in the frame's buffer
	overStreams(t, func(r rig) {
		inPool(r.T, r.task, 1, func(p *pool) {
			client, c := r.pair()
			sent, consumed, held := make([]byte, frame+2*part), 0, 0
			testutil.Must(rand.NewChaCha8([32]byte{}).Read(sent))
			c.OnData(func(data []byte) int {
				held = len(data)
				if held < frame {
					return 0
				}
				consumed = frame
				return frame
			})
			testutil.Check(r, client.Send(sent[:frame+part]))
			r.until("the part has come", func() bool { return consumed == frame && held == part })
			testutil.Check(r, p.Move(c, 0, func(_ *shard, c *loopnet.Conn) {
				c.OnData(func(data []byte) int {
					_ = c.Send(data)
					return len(data)
				})
			}))
			testutil.Check(r, client.Send(sent[frame+part:]))
			testutil.Equal(r, r.read(client, 2*part) == string(sent[frame:]), true)
		})
	})
}
