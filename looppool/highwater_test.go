package looppool_test

import (
	"io"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loopnet"
)

func TestAConnectionThatKeepsMovingStopsAtItsHighWaterMark(t *testing.T) {
	const requests, replySize, highWater = 100, 128 << 10, 256 << 10
	// One reply passes the mark, and another uses up what is allowed over it. TLS adds some framing.
	const mostBuffered = highWater + 2*replySize + 4<<10
	reply := make([]byte, replySize)
	overStreams(t, func(r rig) {
		ln := r.listen(loopnet.WithHighWater(highWater))
		most, answered := 0, 0
		inPool(r.T, r.task, 2, func(p *pool) {
			var replyAndMove func(*shard, *loopnet.Conn)
			replyAndMove = func(s *shard, c *loopnet.Conn) {
				c.OnData(func([]byte) int {
					testutil.Check(r, c.Send(reply))
					most = max(most, c.Buffered())
					answered++
					if answered < requests { // after the last reply the pool may be closing
						testutil.Check(r, p.Move(c, 1-s.index, replyAndMove))
					}
					return 1
				})
			}
			p.OnAccept(ln, replyAndMove)
			c := r.dial(ln)
			defer c.Close()
			testutil.Must(c.Write(make([]byte, requests)))
			testutil.Check(r, r.task.Sleep(100*time.Millisecond))
			testutil.Must(io.CopyN(io.Discard, c, requests*replySize))
		})
		if most > mostBuffered {
			r.Errorf("%d bytes were unsent, want %d at most", most, mostBuffered)
		}
	})
}
