package main

import (
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

func (f fixture) dialBlocked(request string) peer {
	p := f.dial()
	p.send(request)
	p.expectNothing()
	return p
}

func TestBlockedClientsAreServedInOrderOfArrival(t *testing.T) {
	withServer(t, func(f fixture) {
		first, second, third := f.dialBlocked("BLPOP m l l 0|"), f.dialBlocked("BLPOP l 60|"), f.dialBlocked("BLPOP l 0|")
		f.dial().ask("RPUSH l a b|DBSIZE|RPUSH m c|DBSIZE|", ":2|:0|:1|:1|")
		first.expect("*2|$1|l|$1|a|")
		second.expect("*2|$1|l|$1|b|")
		f.sleep(time.Hour)
		for _, p := range []peer{first, second, third} {
			p.expectNothing()
		}
	})
}

func TestTimeoutsAreExactAndPipelinedRequestsWaitTheirTurn(t *testing.T) {
	withServer(t, func(f fixture) {
		p, start := f.dial(), f.loop.Now()
		p.ask("PING|BLPOP l 1.1|BLPOP l 1e-12|ECHO after|", "+PONG|*-1|")
		testutil.Equal(t, f.loop.Since(start), 1100*time.Millisecond)
		p.expect("*-1|$5|after|")
		testutil.Equal(t, f.loop.Since(start), 1101*time.Millisecond)
		testutil.Equal(t, len(f.waiting), 0)
	})
}

func TestWokenClientMayWakeItsWaker(t *testing.T) {
	withServer(t, func(f fixture) {
		p := f.dialBlocked("BLPOP ping 0|RPUSH pong 2|")
		f.dial().ask("RPUSH ping 1|BLPOP pong 0|", ":1|*2|$4|pong|$1|2|")
		p.expect("*2|$4|ping|$1|1|:1|")
	})
}

func TestNoItemGoesToAClientThatHasLeft(t *testing.T) {
	withServer(t, func(f fixture) {
		f.dialBlocked("BLPOP l 0|").conn.Close()
		f.dialBlocked("BLPOP l 60|PING|").conn.Close()
		f.sleep(time.Millisecond)
		testutil.Equal(t, len(f.waiting), 0)
		f.dial().ask("RPUSH l a|BLPOP l 1|", ":1|*2|$1|l|$1|a|")
	})
}

func TestNoItemGoesToAClientThatLeftInTheSameTurn(t *testing.T) {
	withServer(t, func(f fixture) {
		f.dialBlocked("BLPOP l 0|")
		next := f.dialBlocked("BLPOP l 0|")
		f.clients.Front().Value.(*client).conn.Close() // its OnClose is yet to run
		f.serveWaiting(f.store.push(nil, []byte("l"), [][]byte{[]byte("a")}))
		next.expect("*2|$1|l|$1|a|")
	})
}

func TestClientThatSendsTooFarAheadIsToldWhy(t *testing.T) {
	withServer(t, func(f fixture) {
		p := f.dialBlocked("BLPOP l 0|")
		p.send(strings.Repeat("\n", maxAhead))
		p.expectNothing()
		p.ask("\n", "-ERR Protocol error: too many requests behind a blocked command|")
		p.expectEOF()
	})
}
