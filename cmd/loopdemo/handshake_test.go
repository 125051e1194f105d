package main

import (
	"fmt"
	"testing"
)

func TestHelloChoosesTheProtocol(t *testing.T) {
	hello := func(header string, version int) string {
		return fmt.Sprintf("%s|$6|server|$5|redis|$7|version|$5|7.0.0|$5|proto|:%d|$2|id|:1|"+
			"$4|mode|$10|standalone|$4|role|$6|master|$7|modules|*0|", header, version)
	}
	withServer(t, func(f fixture) {
		p := f.dial()
		p.ask("HELLO 4|", "-NOPROTO unsupported protocol version|")
		p.ask("HELLO x|", "-ERR Protocol version is not an integer or out of range|")
		p.ask("HELLO 3 SETNAME|", "-ERR Syntax error in HELLO option 'SETNAME'|")
		p.ask("HELLO 3 AUTH me secret|", "-WRONGPASS invalid username-password pair or user is disabled.|")
		p.ask("HELLO|GET k|", hello("*14", 2)+"$-1|")
		p.ask("HELLO 3 AUTH default secret SETNAME me|", hello("%7", 3))
		p.ask("GET k|SET k v XX|BLPOP l 1|", "_|_|_|")
		f.dial().ask("GET k|", "$-1|")
		p.ask("HELLO 2|BLPOP l 1|", hello("*14", 2)+"*-1|")
	})
}

func TestInfoGivesTheSectionsThatAreAskedFor(t *testing.T) {
	bulk := func(text string) string { return fmt.Sprintf("$%d|%s|", len(crlf(text)), text) }
	withServer(t, func(f fixture) {
		p := f.dial()
		p.ask("INFO none|INFO keyspace|", bulk("")+bulk("# Keyspace|"))
		p.ask("SET a 1 EX 1|SET b 1 EX 1|SET b 2|", "+OK|+OK|+OK|")
		p.ask("INFO KEYSPACE persistence|", bulk("# Persistence|loading:0||# Keyspace|db0:keys=2,expires=1|"))
	})
}
