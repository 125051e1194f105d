package main

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looptest"
)

// A fixture is a server on virtual time.
type fixture struct {
	*server
	t    *testing.T
	task *loop.Task
}

func withServer(t *testing.T, test func(f fixture)) {
	t.Helper()
	looptest.Run(t, func(task *loop.Task) error {
		test(fixture{testutil.Must(listen(loopnet.New(task.Loop()), "127.0.0.1:0")), t, task})
		return nil
	}, loop.WithClock(loop.NewFakeClock(loop.Autojump(), loop.Grace(0))))
}

func (f fixture) sleep(d time.Duration) { testutil.Check(f.t, f.task.Sleep(d)) }

// A peer is a test's connection to the server.
type peer struct {
	fixture
	conn *loopnet.Conn
}

func (f fixture) dial() peer {
	return peer{f, testutil.Must(loopnet.New(f.loop).Dial(f.task, "tcp", f.listener.Addr().String()))}
}

// crlf lets a test write "|" for the end of a line.
func crlf(text string) string { return strings.ReplaceAll(text, "|", "\r\n") }

func (p peer) send(requests string) {
	p.t.Helper()
	testutil.Check(p.t, p.conn.Send([]byte(crlf(requests))))
}

func (p peer) expect(replies string) {
	p.t.Helper()
	got := make([]byte, len(crlf(replies)))
	testutil.Check(p.t, p.conn.SetReadDeadline(p.loop.Now().Add(time.Hour)))
	if n, err := io.ReadFull(p.conn, got); string(got) != crlf(replies) {
		p.t.Fatalf("got %.200q and error %v, want %.200q", got[:n], err, crlf(replies))
	}
}

func (p peer) ask(requests, replies string) {
	p.t.Helper()
	p.send(requests)
	p.expect(replies)
}

// expectNothing lets a millisecond pass, in which no byte may come and the connection stays open.
func (p peer) expectNothing() { p.t.Helper(); p.expectError(os.ErrDeadlineExceeded) }
func (p peer) expectEOF()     { p.t.Helper(); p.expectError(io.EOF) }

func (p peer) expectError(want error) {
	p.t.Helper()
	got := make([]byte, 100)
	testutil.Check(p.t, p.conn.SetReadDeadline(p.loop.Now().Add(time.Millisecond)))
	if n, err := p.conn.Read(got); !errors.Is(err, want) {
		p.t.Fatalf("got %q and error %v, want %v", got[:n], err, want)
	}
}

// setBig stores a value under the key "big", and returns the reply to a GET of it.
func (p peer) setBig() string {
	value := "$1048576|" + strings.Repeat("v", 1<<20) + "|"
	p.ask("*3|$3|SET|$3|big|"+value, "+OK|")
	return value
}

func TestRequestsSplitAtEveryByte(t *testing.T) {
	withServer(t, func(f fixture) {
		p := f.dial()
		for _, c := range []byte(crlf("*3|$3|SET|$1|k|$4|a|b||get 'k'\n*0|*1|$4|PING|")) {
			testutil.Check(t, p.conn.Send([]byte{c}))
			f.sleep(time.Millisecond)
		}
		p.expect("+OK|$4|a|b|+PONG|")
		p.expectNothing()
	})
}

func TestBadFrameLosesOnlyItsOwnConnection(t *testing.T) {
	withServer(t, func(f fixture) {
		bystander := f.dial()
		for request, reason := range map[string]string{
			"*1|$99999999|":              "invalid bulk length",
			"*1|\r\n":                    "expected '$', got ' '",
			"GET \"k|PING|":              "unbalanced quotes in request",
			strings.Repeat("x", 200_000): "too big inline request",
		} {
			p := f.dial()
			p.ask("PING|"+request, "+PONG|-ERR Protocol error: "+reason+"|")
			p.expectEOF()
			bystander.ask("PING|", "+PONG|")
		}
	})
}

func TestNothingRunsAfterQuitOrAnHTTPRequest(t *testing.T) {
	withServer(t, func(f fixture) {
		for request, reply := range map[string]string{"QUIT|": "+OK|", "POST / HTTP/1.1|": "", "Host: localhost|": ""} {
			p := f.dial()
			p.ask(request+"SET k v|", reply)
			p.expectEOF()
		}
		f.dial().ask("DBSIZE|", ":0|")
	})
}

func TestClientThatDoesNotReadCostsBoundedMemoryAndLosesNothing(t *testing.T) {
	const requests = 40
	withServer(t, func(f fixture) {
		slow := f.dial()
		reply := slow.setBig()
		slow.send(strings.Repeat("GET big|", requests))
		testutil.Check(t, slow.conn.CloseWrite())
		f.sleep(time.Second)
		f.dial().ask("PING|", "+PONG|")
		f.eachClient(func(c *client) {
			if c.conn.Buffered() > 2*len(reply) {
				t.Errorf("%d bytes are buffered for one client", c.conn.Buffered())
			}
		})
		for range requests {
			slow.expect(reply)
		}
		slow.expectEOF()
	})
}

func TestClientLimit(t *testing.T) {
	withServer(t, func(f fixture) {
		for range maxClients - 1 {
			f.clients.PushBack(new(client))
		}
		last, refused := f.dial(), f.dial()
		refused.expect("-ERR max number of clients reached|")
		refused.expectEOF()
		last.ask("QUIT|", "+OK|")
		last.expectEOF()
		f.dial().ask("PING|", "+PONG|")
	})
}

func TestShutDownDoesNotWaitForIdleOrBlockedClients(t *testing.T) {
	withServer(t, func(f fixture) {
		idle, blocked := f.dial(), f.dial()
		blocked.send("BLPOP jobs 0|")
		blocked.expectNothing()
		start := f.loop.Now()
		testutil.Check(t, f.shutDown(f.task))
		testutil.Equal(t, f.loop.Since(start), 0)
		idle.expectEOF()
		blocked.expectEOF()
	})
}

func TestShutDownFlushesRepliesForDrainTime(t *testing.T) {
	withServer(t, func(f fixture) {
		late, never := f.dial(), f.dial()
		reply := late.setBig()
		late.send(strings.Repeat("GET big|", 100))
		never.send(strings.Repeat("GET big|", 100))
		f.sleep(time.Second)
		received := loop.Spawn(f.loop, func(task *loop.Task) (int64, error) {
			if err := task.Sleep(drainTime / 2); err != nil {
				return 0, err
			}
			return io.Copy(io.Discard, late.conn)
		})
		start := f.loop.Now()
		testutil.Check(t, f.shutDown(f.task))
		testutil.Equal(t, f.loop.Since(start), drainTime)
		if n := testutil.Must(received.Await(f.task)); n == 0 || n%int64(len(crlf(reply))) != 0 {
			t.Errorf("got %d bytes, which is no whole number of replies", n)
		}
	})
}
