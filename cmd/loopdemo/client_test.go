package main

import (
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

// bulkOf returns a value of that size, in the protocol.
func bulkOf(size int) string { return fmt.Sprintf("$%d|%s|", size, strings.Repeat("v", size)) }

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
		testutil.ErrorIs(t, testutil.Second(written.Await(f.task)), syscall.ECONNRESET)
		if waited := f.loop.Since(lastRead); waited < stuckTime || waited > 2*stuckTime {
			t.Errorf("reset %v after the last read", waited)
		}
	})
}

func TestClientsThatNeverReadAreDroppedAndTheRestAreServed(t *testing.T) {
	const clients = 40
	withServer(t, func(f fixture) {
		good := f.dial()
		good.ask("*3|$3|SET|$1|k|"+bulkOf(8e6), "+OK|")
		for range clients {
			f.dial().send("GET k|")
		}
		f.sleep(time.Second)
		unsent := 0
		f.eachClient(func(c *client) { unsent += c.conn.Buffered() })
		if unsent > maxTotalUnsent || unsent < maxTotalUnsent/2 {
			t.Errorf("%d bytes are unsent, with a limit of %d", unsent, maxTotalUnsent)
		}
		good.ask("PING|", "+PONG|")
	})
}

func TestClientThatHoldsMostIsDroppedWhenTheTotalIsTooMuch(t *testing.T) {
	const room = 100 << 10
	manyKeys := ""
	for i := range 300 {
		manyKeys += fmt.Sprint(" ", i)
	}
	for name, c := range map[string]struct{ requests, replies string }{
		"unfinished request": {"*1|$99999|" + strings.Repeat("x", 60_000), ""},
		"behind a BLPOP":     {"BLPOP l 0|" + strings.Repeat("PING|", 10_000), ""},
		"keys of a BLPOP":    {"BLPOP" + manyKeys + " 0|", ""},
		"transaction":        {"MULTI|*2|$4|ECHO|" + bulkOf(60_000), "+OK|+QUEUED|"},
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(f fixture) {
				f.held = maxHeld - room
				large, small := f.dial(), f.dial()
				large.ask(c.requests, c.replies)
				large.expectNothing()
				small.send("*2|$3|GET|$40000|" + strings.Repeat("k", 40_000))
				large.expect("-ERR max memory for all clients reached, and this one held most|")
				large.expectEOF()
				small.ask("|", "$-1|")
				testutil.Equal(t, f.held, maxHeld-room)
				testutil.Equal(t, len(f.waiting), 0)
			})
		})
	}
}
