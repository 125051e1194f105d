package loophttp_test

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

const parityHeadLimit = 1 << 10

// obey is a handler that does the steps in its query, such as "set=Name:value&write=10&flush".
func obey(seen *testutil.Events) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		seen.Add("%q %q %q host %q %q length %d %q close %v %q",
			r.Method, r.RequestURI, r.Proto, r.Host, r.Header, r.ContentLength, r.TransferEncoding, r.Close, r.Trailer)
		if r.Method == http.MethodHead {
			w.Header().Set("X-Head", "yes")
		}
		// What net/http does with a body that a full-duplex handler leaves is not predictable, so this one leaves none.
		duplex := strings.HasPrefix(r.URL.RawQuery, "duplex&flush&read&")
		if duplex {
			_ = http.NewResponseController(w).EnableFullDuplex()
		}
		for step := range strings.SplitSeq(r.URL.RawQuery, "&") {
			step, _ = url.QueryUnescape(step)
			verb, arg, _ := strings.Cut(step, "=")
			n, _ := strconv.Atoi(arg)
			name, value, _ := strings.Cut(arg, ":")
			switch verb {
			case "set":
				// net/http would send a length that is no number, where loophttp leaves it out.
				if _, err := strconv.ParseUint(value, 10, 63); err == nil || !strings.EqualFold(name, "Content-Length") {
					w.Header().Add(name, value)
				}
			case "unset":
				w.Header()[name] = nil
			case "status":
				w.WriteHeader(min(n, 1000))
			case "write":
				_, err := w.Write(bytes.Repeat([]byte("x"), min(max(n, 0), 1<<20)))
				seen.Add("write: %v", err)
			case "say":
				_, _ = io.WriteString(w, arg)
			case "flush":
				_ = flush(w)
			case "read":
				body, err := io.ReadAll(r.Body)
				cut := err != nil || int64(len(body)) < r.ContentLength // net/http tells only the first reader of a cut
				seen.Add("read %.40q %d %v %q", body, len(body), cut, r.Trailer)
				if cut && duplex {
					panic(http.ErrAbortHandler)
				}
			case "close":
				r.Body.Close()
			case "abort":
				panic(http.ErrAbortHandler)
			case "file":
				http.FileServerFS(fstest.MapFS{"f.txt": {Data: []byte("0123456789")}}).ServeHTTP(w, r)
			}
		}
	}
}

// parityCases are what clients send before their EOF. Most end with a request that shows whether the connection is kept.
func parityCases() (cases []string) {
	for _, steps := range []string{
		"", "say=<html>hi", "write=2048", "write=2049", "write=2000&write=100", "write=200000", "say=a&flush&say=b", "flush",
		"status=204&say=a", "status=304&set=Content-Type:a/b", "set=Content-Type:a/b&set=Content-Length:3&status=304",
		"status=299", "status=404&status=200", "status=42", "status=200&set=Late:1&say=a",
		"set=Link:a&set=Content-Length:1&status=103&status=102&say=a", "set=Connection:Upgrade&set=Upgrade:x&status=101",
		"set=Content-Length:3&say=abc", "set=Content-Length:3&say=ab", "set=Content-Length:3&write=4", "set=Content-Length:5000&write=5000",
		"set=Content-Length:3&set=Transfer-Encoding:chunked&say=abc", "set=Transfer-Encoding:identity&say=a", "unset=Content-Length&say=a",
		"set=Connection:close&say=a", "set=Connection:keep-alive&say=a", "set=Connection:x%0D%0AEvil:1&say=a",
		"unset=Content-Type&unset=Date&say=a", "set=Date:today", "set=Content-Encoding:br&say=a", "set=A:+b%0D%0AEvil:1+&set=Bad+Name:1",
		"set=Trailer:A,+b,Host,If-Match&say=a&set=A:1&set=B:2%0A3&set=Host:x&set=If-Match:y", "say=a&abort", "say=a&flush&say=b&abort",
	} {
		for _, request := range []string{
			"GET /?%s HTTP/1.1\r\nHost: a\r\n\r\n", "HEAD /?%s HTTP/1.1\r\nHost: a\r\n\r\n",
			"GET /?%s HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n",
			"GET /?%s HTTP/1.0\r\n\r\n", "GET /?%s HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n",
		} {
			cases = append(cases, fmt.Sprintf(request, steps)+get)
		}
	}
	const chunked = "Transfer-Encoding: chunked\r\n"
	for _, steps := range []string{"read", "say=a", "close", "flush&read", "duplex&flush&read&say=a", "status=100&read"} {
		for _, rest := range []string{
			"Content-Length: 3\r\n\r\nabc", "Content-Length: 3\r\n\r\nabc\r\n", "Content-Length: 3\r\n\r\nabc\r\n\r\n\r\n", "Content-Length: 99\r\n\r\nabc",
			"Content-Length: 3\r\nContent-Length: 3\r\n\r\nabc", "Content-Length: 3\r\nExpect: 100-Continue\r\n\r\nabc", "Expect: 100-continue\r\n\r\n",
			"Content-Length: 300000\r\n\r\n" + strings.Repeat("x", 300000), chunked + "\r\n3;x=y\r\nabc\r\n0\r\n\r\n",
			chunked + "Content-Length: 4\r\n\r\n3\r\nabc\r\n0\r\n\r\n", chunked + "Trailer: A\r\n\r\n1\r\na\r\n0\r\nA: 1\r\nB: 2\r\n\r\n",
			chunked + "\r\n0\r\nUndeclared: 1\r\n\r\n",
		} {
			cases = append(cases, "POST /?"+steps+" HTTP/1.1\r\nHost: a\r\n"+rest+get)
		}
	}
	for _, rest := range []string{
		"Content-Length : 27\r\n\r\n", "Content-Length: 3\r\nContent-Length: 4\r\n\r\nabc", "Content-Length: +3\r\n\r\nabc", "Content-Length: -1\r\n\r\n",
		"Content-Length:\r\n\r\n", "Content-Length: 99999999999999999999\r\n\r\n", "Transfer-Encoding: gzip\r\n\r\n", chunked + chunked + "\r\n",
		"Transfer-Encoding : chunked\r\n\r\n", "Transfer-Encoding: chunked, identity\r\n\r\n", chunked + "Trailer: Content-Length\r\n\r\n",
		chunked + "\r\nzz\r\n", chunked + "\r\n3\nabc\n0\n\n", chunked + "\r\n3\r\nabcd\r\n", chunked + "\r\n0\r\nno colon\r\n\r\n",
		chunked + "\r\n50000\r\n" + strings.Repeat("x", 0x50000) + "\r\n0\r\n\r\n",
		"Expect: much\r\n\r\n", "Host: b\r\n\r\n", "A: b\r\n c\r\n\r\n", "A: \x00\r\n\r\n", "A: b\rC: d\r\n\r\n", ": b\r\n\r\n", "no colon\r\n\r\n", "\xe9: b\r\n\r\n",
		"A: " + strings.Repeat("x", 5000) + "\r\n\r\n", "A: " + strings.Repeat("x", 5200) + "\r\n\r\n", strings.Repeat("A: b\r\n", 2000) + "\r\n",
	} {
		cases = append(cases, "PUT /?read HTTP/1.1\r\nHost: a\r\n"+rest+get, "PUT / HTTP/1.1\r\nHost: a\r\n"+rest+get)
	}
	return append(cases,
		"", "G", "GET / HT", "GET / HTTP/1.1\r\nHost: a\r\n", "\r\n"+get, get+"\r\n"+get, get+"GE", get+"GET /", "nonsense\r\n", strings.Repeat(get, 300),
		"GET / HTTP/1.1\nHost: a\n\n", "GET / HTTP/1.1\r\n\r\n", "GET / HTTP/1.1\r\nHost:\r\n\r\n", "GET / HTTP/1.1\r\nHost: a b\r\n\r\n",
		"GET / HTTP/1.1\r\n Host: a\r\n\r\n", "GET / HTTP/1.1\r\nA: b\r\n Host: a\r\n\r\n", get+"GET / HTTP/1.1\r\n\r\n"+get,
		"GET http://a/ HTTP/1.1\r\n\r\n", "GET http://a/ HTTP/1.1\r\nHost: b\r\n\r\n", "GET http://a/ HTTP/1.1\r\nhost: b/c\r\n\r\n",
		"GET / HTTP/2.0\r\nHost: a\r\n\r\n", "GET / HTTP/0.9\r\n\r\n", "GET / HTTP/1.7\r\nHost: a\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
		"CONNECT a:1 HTTP/1.1\r\n\r\n", "OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n"+get, "G(T / HTTP/1.1\r\nHost: a\r\n\r\n", "GET /%zz HTTP/1.1\r\nHost: a\r\n\r\n",
		"OPTIONS * HTTP/1.1\r\nHost: a\r\nContent-Length: 5000\r\n\r\n"+strings.Repeat("x", 5000)+get,
		"POST /?read HTTP/1.0\r\n"+chunked+"\r\n1\r\na\r\n0\r\n\r\n", "POST /?read HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\na",
		"GET /f.txt?file HTTP/1.1\r\nHost: a\r\nRange: bytes=2-4\r\n\r\n"+get,
	)
}

func TestServerMatchesNetHTTP(t *testing.T) {
	for _, input := range parityCases() {
		compareServers(t, input, false)
		if len(input) < 6000 {
			compareServers(t, input, true)
		}
	}
}

func FuzzServerMatchesNetHTTP(f *testing.F) {
	for _, input := range parityCases() {
		if len(input) < parityHeadLimit {
			f.Add(input)
		}
	}
	f.Fuzz(func(t *testing.T, input string) {
		// A later head may pass net/http's limit by what it has read ahead. Several ranges are removed on purpose.
		if len(input) > 4<<10 || strings.Contains(strings.ToLower(input), "range:") && strings.Contains(input, ",") {
			t.Skip()
		}
		compareServers(t, input, false)
	})
}

func compareServers(t *testing.T, input string, byteAtATime bool) {
	t.Helper()
	if got, want := askLoopServer(t, input, byteAtATime), askNetHTTPServer(t, input, byteAtATime); got != want {
		t.Errorf("for %.200q, a byte at a time %v:\n--- got\n%s\n--- net/http gives\n%s", input, byteAtATime, got, want)
	}
}

func askLoopServer(t *testing.T, input string, byteAtATime bool) string {
	var seen testutil.Events
	var output bytes.Buffer
	w := loopsim.New(1)
	w.Host("server", func(t *loop.Task, n *loopnet.Network) error {
		ln := testutil.Must(n.Listen("tcp", ":80", loopnet.WithErrorHandler(func(error) {})))
		return (&loophttp.Server{Handler: obey(&seen), MaxHeaderBytes: parityHeadLimit}).Serve(t, ln)
	})
	w.SetLatency(0, 0)
	testutil.Check(t, w.Run(func(t *loop.Task, n *loopnet.Network) error {
		c := testutil.Must(n.Dial(t, "tcp", "server:80"))
		return t.Group(func(g *loop.Group) error {
			g.Go(func(t *loop.Task) error {
				for rest := input; rest != ""; {
					size := len(rest)
					if byteAtATime {
						size = 1
					}
					if _, err := io.WriteString(c, rest[:size]); err != nil {
						break
					}
					rest = rest[size:]
					_ = t.Sleep(time.Microsecond)
				}
				_ = c.CloseWrite()
				return nil
			})
			_, _ = output.ReadFrom(c)
			return nil
		})
	}))
	return describe(seen, output.Bytes())
}

func askNetHTTPServer(t *testing.T, input string, byteAtATime bool) (result string) {
	synctest.Test(t, func(*testing.T) {
		var seen testutil.Events
		c := &memoryConn{input: strings.NewReader(input), closed: make(chan struct{})}
		if byteAtATime {
			c.input = iotest.OneByteReader(c.input)
		}
		server := &http.Server{Handler: obey(&seen), MaxHeaderBytes: parityHeadLimit, ErrorLog: discardLog}
		_ = server.Serve(&oneConnListener{conn: c})
		<-c.closed
		result = describe(seen, c.output.Bytes())
	})
	return result
}

// describe leaves out the order of fields, the sizes of chunks and the words of a refusal.
func describe(seen testutil.Events, output []byte) string {
	for len(output) > 0 {
		head, _, _ := bytes.Cut(output, []byte("\r\n\r\n"))
		method := http.MethodGet
		if bytes.Contains(head, []byte("\r\nX-Head: yes")) {
			method = http.MethodHead
		}
		source := bytes.NewReader(output)
		in := bufio.NewReader(source)
		resp, err := http.ReadResponse(in, &http.Request{Method: method})
		if err != nil {
			seen.Add("unreadable")
			break
		}
		body, err := io.ReadAll(resp.Body)
		if resp.StatusCode >= http.StatusBadRequest && resp.Header["Date"] == nil {
			body = nil
		}
		if resp.Close { // net/http may promise HTTP/1.0's keep-alive for a body that only the EOF ends
			resp.Header.Del("Connection")
		}
		seen.Add("%s %d %q length %d %q close %v: %.40q %d %v %q", resp.Proto, resp.StatusCode, resp.Header,
			resp.ContentLength, resp.TransferEncoding, resp.Close, body, len(body), cmp.Or(err, io.EOF), resp.Trailer)
		output = output[len(output)-source.Len()-in.Buffered():]
	}
	return strings.Join(seen, "\n")
}

// A memoryConn gives its input and an EOF, and keeps its output.
type memoryConn struct {
	net.Conn
	input  io.Reader
	output bytes.Buffer
	closed chan struct{}
}

func (c *memoryConn) Read(p []byte) (int, error)     { return c.input.Read(p) }
func (c *memoryConn) Write(p []byte) (int, error)    { return c.output.Write(p) }
func (*memoryConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*memoryConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*memoryConn) SetReadDeadline(time.Time) error  { return nil }
func (*memoryConn) SetWriteDeadline(time.Time) error { return nil }

func (c *memoryConn) Close() error {
	close(c.closed)
	return nil
}

type oneConnListener struct {
	net.Listener
	conn net.Conn
}

func (*oneConnListener) Close() error { return nil }

func (ln *oneConnListener) Accept() (net.Conn, error) {
	c := ln.conn
	if c == nil {
		return nil, net.ErrClosed
	}
	ln.conn = nil
	return c, nil
}
