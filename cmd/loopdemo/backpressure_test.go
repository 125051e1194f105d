//go:build !race

// These tests move hundreds of megabytes on one goroutine, where the race detector would only add time.

package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

// writeAll writes text count times, waiting for room and reading nothing, and gives up after a minute.
func (p peer) writeAll(text string, count int) (err error) {
	testutil.Check(p.t, p.conn.SetWriteDeadline(p.loop.Now().Add(time.Minute)))
	for data := []byte(crlf(text)); count > 0 && err == nil; count-- {
		_, err = p.conn.Write(data)
	}
	return err
}

// skip reads and drops the replies, count times over.
func (p peer) skip(replies string, count int) error {
	testutil.Check(p.t, p.conn.SetReadDeadline(p.loop.Now().Add(time.Hour)))
	return testutil.Second(io.CopyN(io.Discard, p.conn, int64(len(crlf(replies))*count)))
}

func TestPipelineIsAnsweredThoughItIsAllWrittenBeforeAnyIsRead(t *testing.T) {
	for _, mebibytes := range []int{14, 36} { // under maxAhead, and over it
		withServer(t, func(f fixture) {
			p, value := f.dial(), bulkOf(64<<10)
			testutil.Check(t, p.writeAll("*2|$4|ECHO|"+value, 16*mebibytes))
			p.send("PING|")
			testutil.Check(t, p.conn.CloseWrite())
			testutil.Check(t, p.skip(value, 16*mebibytes))
			p.expect("+PONG|")
			p.expectEOF()
			testutil.Equal(t, f.held, 0)
		})
	}
}

func TestPipelinePastEveryLimitIsResetOnlyIfNoReplyIsTaken(t *testing.T) {
	const gets = 100
	withServer(t, func(f fixture) {
		p := f.dial()
		reply := p.setBig()
		p.send(strings.Repeat("GET big|", gets))
		written := f.loop.Go(func(*loop.Task) error { return p.writeAll("*2|$3|DEL|"+reply, 100) })
		for range 3 {
			f.sleep(stuckTime - time.Second)
			testutil.Check(t, p.skip(reply, 5))
		}
		lastRead := f.loop.Now()
		testutil.ErrorIs(t, testutil.Second(written.Await(f.task)), testutil.WriteAfterReset())
		if waited := f.loop.Since(lastRead); waited < stuckTime || waited > 2*stuckTime {
			t.Errorf("reset %v after the last read", waited)
		}
	})
}

func TestClientsThatNeverReadAreDroppedAndTheRestAreServed(t *testing.T) {
	const clients = 50
	withServer(t, func(f fixture) {
		good := f.dial()
		good.ask("*3|$3|SET|$1|k|"+bulkOf(7e6), "+OK|")
		for range clients {
			f.dial().send("GET k|")
		}
		f.sleep(time.Second)
		unsent := 0
		f.eachClient(func(c *client) { unsent += c.conn.Buffered() })
		if unsent > maxTotalUnsent || unsent < maxTotalUnsent/2 {
			t.Errorf("%d bytes are unsent, with a limit of %d", unsent, maxTotalUnsent)
		}
		good.ask("*3|$3|SET|$1|k|"+bulkOf(83e5), "+OK|")
		good.ask("GET k|", bulkOf(83e5)) // more than any of the others has unsent
	})
}

func TestSmallReplyOfTheSameTurnIsNotTakenForASlowClient(t *testing.T) {
	withServer(t, func(f fixture) {
		good, other := f.dial(), f.dial()
		good.ask("PING|", "+PONG|")
		other.ask("PING|", "+PONG|")
		f.receive(f.clients.Front().Value.(*client), []byte("PING\r\n"))
		last := f.clients.Back().Value.(*client)
		last.lastProgress = f.sends + 1
		f.makeRoomFor(last, maxTotalUnsent)
		good.expect("+PONG|")
	})
}

func TestLargeReplyOutlastsABurstOfClientsThatNeverRead(t *testing.T) {
	withServer(t, func(f fixture) {
		peers := make([]peer, 45)
		for i := range peers {
			peers[i] = f.dial()
		}
		good := peers[0]
		reply := good.setLarge()
		for _, p := range peers { // all in one turn
			p.send("GET k|")
		}
		testutil.Check(t, good.skip(reply, 1))
		for _, p := range peers[40:] { // their requests were postponed, and not lost
			p.expect(reply[:20])
		}
	})
}

func TestClientThatReadsSlowlyOutlastsThoseThatNeverRead(t *testing.T) {
	withServer(t, func(f fixture) {
		slow := f.dial()
		reply := slow.setLarge()
		slow.send("MULTI|" + strings.Repeat("GET k|", 5) + "EXEC|")
		for range 4 {
			for range 10 {
				f.dial().send("GET k|")
			}
			f.sleep(time.Second)
			testutil.Check(t, slow.skip(reply, 1))
		}
	})
}

// setLarge sets k to a value that the kernel's buffers cannot hold, and returns the reply to a GET of it.
func (p peer) setLarge() string {
	reply := bulkOf(8e6)
	p.ask("*3|$3|SET|$1|k|"+reply, "+OK|")
	return reply
}
