package main

import (
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestReplies(t *testing.T) {
	const (
		syntax    = "-ERR syntax error|"
		integer   = "-ERR value is not an integer or out of range|"
		badExpiry = "-ERR invalid expire time in 'set' command|"
		wrongType = "-WRONGTYPE Operation against a key holding the wrong kind of value|"
		notFloat  = "-ERR timeout is not a float or out of range|"
	)
	for _, c := range []struct{ requests, replies string }{
		{`PING|pInG hi|ECHO ""|`, "+PONG|$2|hi|$0||"},
		{"PING a b|", "-ERR wrong number of arguments for 'ping' command|"},
		{"GeT|", "-ERR wrong number of arguments for 'get' command|"},
		{"CONFIG GET save|", "-ERR unknown command 'CONFIG', with args beginning with: 'GET' 'save' |"},
		{"PEXPIREAT k 1|", "-ERR unknown command 'PEXPIREAT', with args beginning with: 'k' '1' |"},
		{`"a\r\n+OK" "\n"|`, "-ERR unknown command 'a  +OK', with args beginning with: ' ' |"},
		{"x " + strings.Repeat("y", 500) + " z|", "-ERR unknown command 'x', with args beginning with: '" + strings.Repeat("y", 128) + "' |"},

		{`GET k|SET k one|SET k two|GET k|SET k ""|GET k|DBSIZE|`, "$-1|+OK|+OK|$3|two|+OK|$0||:1|"},
		{"SET k 1 XX|SET k 2 nx|SET k 3 NX|GET k|SET k 4 XX|GET k|", "$-1|+OK|$-1|$1|2|+OK|$1|4|"},
		{"SET k v EX 2|PTTL k|SET k v px 5 PX 7 XX|PTTL k|SET k v|PTTL k|PTTL other|", "+OK|:2000|+OK|:7|+OK|:-1|:-2|"},
		{"SET k v NX XX|SET k v EX 1 PX 1|SET k v PX|SET k v PX x y|DBSIZE|", strings.Repeat(syntax, 4) + ":0|"},
		{`SET k v PX 1.5|SET k v PX +1|SET k v PX 01|SET k v PX ""|SET k v PX 9223372036854775808|`, strings.Repeat(integer, 5)},
		{"SET k v PX 0|SET k v EX -1|SET k v PX 9223372036854775807|SET k v EX 9223372036854775|", strings.Repeat(badExpiry, 4)},
		{"SET k v EX 9000000000000000|PTTL k|", "+OK|:9000000000000000000|"},

		{"PEXPIRE k 5|SET k v|PEXPIRE k 5|PTTL k|", ":0|+OK|:1|:5|"},
		{"SET k v|PEXPIRE k 0|SET k v|PEXPIRE k -9223372036854775808|PEXPIRE k -1|DBSIZE|", "+OK|:1|+OK|:1|:0|:0|"},
		{"PEXPIRE k x|PEXPIRE k 1 SOON|", integer + "-ERR Unsupported option SOON|"},
		{"PEXPIRE k 9223372036854775807|", "-ERR invalid expire time in 'pexpire' command|"},
		{"SET a 1|RPUSH b 1|DEL a b a c|DBSIZE|", "+OK|:1|:2|:0|"},

		{"RPUSH l a b|RPUSH l c|BLPOP none l 0|", ":2|:3|*2|$1|l|$1|a|"},
		{"RPUSH l a|BLPOP l 0|DBSIZE|", ":1|*2|$1|l|$1|a|:0|"},
		{"SET k v|RPUSH k a|BLPOP none k 0|RPUSH l a|GET l|", "+OK|" + wrongType + wrongType + ":1|" + wrongType},
		{"RPUSH l a|SET l v NX|SET l v|GET l|", ":1|$-1|+OK|$1|v|"},
		{"BLPOP l soon|BLPOP l nan|BLPOP l 1_0|", strings.Repeat(notFloat, 3)},
		{"BLPOP l -0.5|BLPOP l inf|", "-ERR timeout is negative|-ERR timeout is out of range|"},
	} {
		withServer(t, func(f fixture) {
			p := f.dial()
			p.ask(c.requests, c.replies)
			p.expectNothing()
		})
	}
}

func TestLeaseExpiresUnlessRenewed(t *testing.T) {
	withServer(t, func(f fixture) {
		p := f.dial()
		p.ask("SET lease me PX 1000|", "+OK|")
		f.sleep(999 * time.Millisecond)
		p.ask("PTTL lease|PEXPIRE lease 1000|", ":1|:1|")
		f.sleep(time.Second - 1)
		p.ask("GET lease|", "$2|me|")
		f.sleep(1)
		p.ask("DBSIZE|", ":0|")
	})
}

func TestExpiryDiesWithItsValue(t *testing.T) {
	withServer(t, func(f fixture) {
		p := f.dial()
		p.ask("SET a 1 EX 1|SET a 2|", "+OK|+OK|")
		p.ask("SET b 1 EX 1|DEL b|SET b 2|", "+OK|:1|+OK|")
		p.ask("RPUSH c 1|PEXPIRE c 1000|BLPOP c 0|RPUSH c 2|", ":1|:1|*2|$1|c|$1|1|:1|")
		p.ask("SET d 1 EX 9000000000000000|", "+OK|")
		f.sleep(1000 * time.Hour)
		p.ask("DBSIZE|", ":4|")
	})
}

func TestKeyIsGoneEvenBeforeItsTimerHasRun(t *testing.T) {
	withServer(t, func(f fixture) {
		f.dial().ask("SET k v EX 1|", "+OK|")
		f.loop.Clock().Advance(time.Second)
		testutil.Equal(t, f.store.find([]byte("k")), nil)
	})
}

func TestFullStoreRefusesGrowthAndRecovers(t *testing.T) {
	const full = "-OOM command not allowed when used memory > 'maxmemory'.|"
	const room = 2*keyCost + itemCost + len("a123"+"l1")
	withServer(t, func(f fixture) {
		f.store.room = room
		p := f.dial()
		p.ask("SET a 123 EX 1|RPUSH l 1|", "+OK|:1|")
		p.ask("SET b 1|SET a 1234|RPUSH l 2|GET a|PTTL a|", full+full+full+"$3|123|:1000|")
		p.ask("SET a 12 EX 1|BLPOP l 0|", "+OK|*2|$1|l|$1|1|")
		f.sleep(2 * time.Second)
		testutil.Equal(t, f.store.room, room)
	})
}
