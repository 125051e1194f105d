package main

import (
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

const execAborted = "-EXECABORT Transaction discarded because of previous errors.|"

func TestTransactionReplies(t *testing.T) {
	for _, c := range []struct{ requests, replies string }{
		{"MULTI|SET k 'a b'|GET k|EXEC|GET k|", "+OK|+QUEUED|+QUEUED|*2|+OK|$3|a b|$3|a b|"},
		{"MULTI|EXEC|", "+OK|*0|"},
		{"MULTI|SET k v|DISCARD|GET k|", "+OK|+QUEUED|+OK|$-1|"},
		{"EXEC|DISCARD|", "-ERR EXEC without MULTI|-ERR DISCARD without MULTI|"},
		{"MULTI|MULTI|PING|EXEC|", "+OK|-ERR MULTI calls can not be nested|+QUEUED|*1|+PONG|"},
		{"MULTI|SET k v|GET|PING|EXEC|DBSIZE|", "+OK|+QUEUED|-ERR wrong number of arguments for 'get' command|+QUEUED|" + execAborted + ":0|"},
		{"MULTI|SET k v|NO|EXEC|DBSIZE|", "+OK|+QUEUED|-ERR unknown command 'NO', with args beginning with: |" + execAborted + ":0|"},
		{"MULTI|SET k v PX|SET k v|EXEC|", "+OK|+QUEUED|+QUEUED|*2|-ERR syntax error|+OK|"},
		{"MULTI|BLPOP l 0|RPUSH l a|BLPOP l 0|EXEC|", "+OK|+QUEUED|+QUEUED|+QUEUED|*3|*-1|:1|*2|$1|l|$1|a|"},
	} {
		withServer(t, func(f fixture) {
			p := f.dial()
			p.ask(c.requests, c.replies)
			p.expectNothing()
			testutil.Equal(t, f.held, 0)
		})
	}
}

func TestNothingOfATransactionShowsWithoutItsExec(t *testing.T) {
	withServer(t, func(f fixture) {
		p, other := f.dial(), f.dial()
		p.ask("MULTI|SET k v|", "+OK|+QUEUED|")
		other.ask("DBSIZE|", ":0|")
		p.ask("QUIT|EXEC|", "+OK|")
		p.expectEOF()
		other.ask("DBSIZE|", ":0|")
	})
}

func TestBlockedClientsSeeOnlyTheEndOfATransaction(t *testing.T) {
	withServer(t, func(f fixture) {
		blocked := f.dialBlocked("BLPOP l 0|")
		f.dial().ask("MULTI|RPUSH l a|DEL l|RPUSH l b c|EXEC|", "+OK|+QUEUED|+QUEUED|+QUEUED|*3|:1|:1|:2|")
		blocked.expect("*2|$1|l|$1|b|")
	})
}

func TestNoKeyExpiresInsideATransaction(t *testing.T) {
	withServer(t, func(f fixture) {
		p := f.dial()
		p.ask("SET k v PX 5|MULTI|PTTL k|SET other v|PTTL k|", "+OK|+OK|+QUEUED|+QUEUED|+QUEUED|")
		// The SET measures the memory, which here takes a second.
		f.store.heap.unmeasured, f.store.heap.measure = measureEvery-keyCost, func() int {
			f.loop.Clock().Advance(time.Second)
			return 0
		}
		p.ask("EXEC|GET k|", "*3|:5|+OK|:5|$-1|")
	})
}

func TestTransactionThatIsTooBigIsRefusedWhole(t *testing.T) {
	withServer(t, func(f fixture) {
		p := f.dial()
		p.ask("MULTI|SET k v|", "+OK|+QUEUED|")
		f.clients.Front().Value.(*client).transaction.requests = make(encoder, maxTransaction)
		p.ask("PING|", "-ERR transaction is too big|")
		testutil.Equal(t, f.held, 0)
		p.ask("EXEC|DBSIZE|", execAborted+":0|")
	})
}

func TestTransactionCompletesThoughItsRepliesCostTheConnection(t *testing.T) {
	withServer(t, func(f fixture) {
		p := f.dial()
		p.setBig()
		p.send("MULTI|" + strings.Repeat("GET big|", 20_000) + "SET done yes|EXEC|")
		f.sleep(time.Second)
		testutil.Equal(t, f.clients.Len(), 0)
		f.dial().ask("GET done|", "$3|yes|")
	})
}
