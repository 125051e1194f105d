//go:build pressure

package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

// memoryBound is the most resident memory that "loopdemo serve" may use.
const memoryBound = 2 << 30

// A target is a real "loopdemo serve" process, and one client of it that behaves well.
type target struct {
	t       *testing.T
	addr    string
	conn    net.Conn
	replies *bufio.Reader
	pid     int
}

// underPressure runs test, and then checks that the server still answers and has kept to its bound.
func underPressure(t *testing.T, test func(*target)) {
	addr, stop := startServe(t)
	defer stop(syscall.SIGTERM)
	s := &target{t: t, addr: addr}
	s.conn = s.dial()
	s.replies = bufio.NewReader(s.conn)
	s.pid = numberAfter("process_id:", s.ask("INFO|"))
	test(s)
	testutil.Equal(t, s.ask("PING|"), "+PONG")
	peak := numberAfter(`VmHWM:\s*`, string(testutil.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.pid))))) << 10
	t.Logf("peak resident memory: %d MiB", peak>>20)
	if peak > memoryBound {
		t.Errorf("that is over the bound of %d MiB", memoryBound>>20)
	}
}

func numberAfter(label, text string) int {
	return testutil.Must(strconv.Atoi(regexp.MustCompile(label + `(\d+)`).FindStringSubmatch(text)[1]))
}

func (s *target) dial() net.Conn {
	conn := testutil.Must(net.Dial("tcp", s.addr))
	s.t.Cleanup(func() { conn.Close() })
	testutil.Check(s.t, conn.SetDeadline(time.Now().Add(5*time.Minute)))
	return conn
}

// reply returns the next reply: a bulk string's content, or else its line.
func (s *target) reply() string {
	line := strings.TrimSpace(testutil.Must(s.replies.ReadString('\n')))
	if size, err := strconv.Atoi(strings.TrimPrefix(line, "$")); err == nil && size >= 0 {
		bulk := make([]byte, size+2)
		testutil.Must(io.ReadFull(s.replies, bulk))
		return string(bulk[:size])
	}
	return line
}

func (s *target) ask(request string) string {
	testutil.Must(io.WriteString(s.conn, crlf(request)))
	return s.reply()
}

// crowd has count new clients write requests, a few at a time. They stay connected, and read nothing.
func (s *target) crowd(count int, requests string) (conns []net.Conn) {
	data, turns := []byte(crlf(requests)), make(chan struct{}, 16)
	var clients sync.WaitGroup
	for range count {
		conn := s.dial()
		conns = append(conns, conn)
		turns <- struct{}{}
		clients.Go(func() {
			_, _ = conn.Write(data) // the server may drop the client
			<-turns
		})
	}
	clients.Wait()
	testutil.Equal(s.t, s.ask("PING|"), "+PONG")
	return conns
}

// fill stores values of one size under numbered keys until the server refuses, and returns how many it took.
func (s *target) fill(size int) (stored int) {
	const batch = 200
	value, out := crlf(bulkOf(size)), bufio.NewWriter(s.conn)
	for sent := 0; stored == sent; sent += batch {
		for i := range batch {
			key := fmt.Sprint(size, ":", sent+i)
			fmt.Fprintf(out, "*5\r\n$3\r\nSET\r\n$%d\r\n%s\r\n%s$2\r\nEX\r\n$4\r\n9999\r\n", len(key), key, value)
		}
		testutil.Check(s.t, out.Flush())
		for range batch {
			if s.reply() == "+OK" {
				stored++
			}
		}
	}
	return stored
}

// fragment fills the store with values of one size after another. It deletes most of each
// size, and leaves just enough that the pages which held them cannot be used for the next.
func (s *target) fragment() {
	for _, size := range []int{1408, 2304, 2688, 3456, 4864, 6528} {
		var request strings.Builder
		for i := range s.fill(size) {
			if i%5 != 0 {
				fmt.Fprint(&request, " ", size, ":", i)
			}
			if request.Len() > 32<<10 {
				s.ask("DEL" + request.String() + "|")
				request.Reset()
			}
		}
	}
}

// useEveryClientLimit goes well past each limit that clients share.
func (s *target) useEveryClientLimit() {
	var keys strings.Builder
	for i := range maxArgs - 2 {
		fmt.Fprintf(&keys, "$5|%05d|", i)
	}
	s.crowd(60, "GET big|")
	s.crowd(2, "MULTI|"+strings.Repeat("GET big|", 1000)+"EXEC|")
	s.crowd(60, "*2|$4|ECHO|$8000000|"+strings.Repeat("v", 7e6))
	s.crowd(8, "MULTI|"+strings.Repeat("*2|$4|ECHO|"+bulkOf(8e6), 7))
	s.crowd(40, "BLPOP none 0|"+strings.Repeat("PING|", 2<<20))
	s.crowd(25, fmt.Sprintf("*%d|$5|BLPOP|%s$1|0|", maxArgs, &keys))
	s.crowd(8000, "*2|$4|ECHO|$99999|"+strings.Repeat("v", 40_000))
}

func TestPressureOfALongPipeline(t *testing.T) {
	const gets = 300_000
	underPressure(t, func(s *target) {
		key, value := strings.Repeat("k", 40), strings.Repeat("v", 1000)
		s.ask("SET " + key + " " + value + "|")
		testutil.Must(io.WriteString(s.conn, strings.Repeat(crlf("*2|$3|GET|$40|"+key+"|"), gets)))
		for i := range gets {
			if got := s.reply(); got != value {
				t.Fatalf("reply %d is %.40q", i, got)
			}
		}
	})
}

func TestPressureOfClientsThatNeverRead(t *testing.T) {
	underPressure(t, func(s *target) {
		testutil.Equal(t, s.ask("*3|$3|SET|$3|big|"+bulkOf(8e6)), "+OK")
		for _, conn := range s.crowd(600, "GET big|") {
			_, _ = conn.Read(make([]byte, 1)) // a byte or a reset shows that the GET has run
		}
		for range 10 {
			testutil.Equal(t, len(s.ask("GET big|")), 8e6)
		}
	})
}

func TestPressureOnEveryLimit(t *testing.T) {
	for name, prepare := range map[string]func(*target){
		"on a store of tiny keys": func(s *target) { s.fill(1) },
		"on a fragmented store":   (*target).fragment,
	} {
		t.Run(name, func(t *testing.T) {
			underPressure(t, func(s *target) {
				testutil.Equal(t, s.ask("*3|$3|SET|$3|big|"+bulkOf(8e6)), "+OK")
				prepare(s)
				s.useEveryClientLimit()
			})
		})
	}
}
