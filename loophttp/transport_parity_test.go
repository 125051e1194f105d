package loophttp_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
)

const okResponse = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

var errBrokenBody = errors.New("broken body")

func TestResponsesAreReadAsByNetHTTP(t *testing.T) {
	const ok, chunked = "HTTP/1.1 200 OK\r\n", "Transfer-Encoding: chunked\r\n"
	for _, response := range []string{
		okResponse, "", "HTTP/1.1 20", ok, ok + "A: b", "nonsense\r\n\r\n", "HTTP/1.1 2000 OK\r\n\r\n", "HTTP/1.1 200\n\nuntil EOF",
		"HTTP/1.0 200 OK\r\n\r\nuntil EOF", "HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 1\r\n\r\na",
		ok + "Connection: close\r\nContent-Length: 0\r\n\r\n", ok + "Content-Length: 5\r\n\r\ncut", ok + "Content-Length: x\r\n\r\n",
		ok + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", ok + "Transfer-Encoding: gzip\r\n\r\n", ok + "Content-Encoding: gzip\r\n\r\nraw",
		ok + chunked + "Content-Length: 9\r\n\r\n1\r\na\r\n0\r\n\r\n", ok + chunked + "\r\n5\r\ncut", ok + chunked + "\r\nzz\r\n", ok + chunked + "\r\n0\r\n",
		ok + chunked + "Trailer: A\r\n\r\n1\r\na\r\n0\r\nA: 1\r\nB: 2\r\n\r\n", ok + chunked + "\r\n0\r\nUndeclared: 1\r\n\r\n",
		"HTTP/1.1 204 No Content\r\n" + chunked + "\r\n", "HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n",
		"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\n" + okResponse, "HTTP/1.1 100 Continue\r\n\r\n",
		"HTTP/1.1 101 Switching Protocols\r\n\r\n", ok + "A: " + strings.Repeat("x", 10<<20) + "\r\n\r\n",
	} {
		compareTransports(t, response, func(*http.Request) {})
	}
	for _, fields := range []string{"", chunked, "Content-Length: 5\r\n"} {
		compareTransports(t, ok+fields+"\r\n", func(r *http.Request) { r.Method = http.MethodHead })
	}
}

func TestRequestsAreSentAsByNetHTTP(t *testing.T) {
	stream := func(method, text string, length int64) func(*http.Request) {
		return func(r *http.Request) {
			r.Method, r.ContentLength, r.Body = method, length, io.NopCloser(iotest.HalfReader(strings.NewReader(text)))
		}
	}
	for _, change := range []func(*http.Request){
		stream("POST", "abc", 3), stream("POST", "abc", 0), stream("POST", "", -1), stream("PUT", strings.Repeat("x", 1<<20), 1<<20),
		stream("GET", "abc", 0), stream("GET", "", 0), stream("DELETE", "", -1), stream("POST", "abc", 4),
		func(r *http.Request) {
			*r = *testutil.Must(http.NewRequest("POST", r.URL.String(), strings.NewReader("abc")))
		},
		func(r *http.Request) { stream("POST", "abc", -1)(r); r.Trailer = http.Header{"A": {"1"}} },
		func(r *http.Request) { r.Method, r.Body = "POST", io.NopCloser(iotest.ErrReader(errBrokenBody)) },
		func(r *http.Request) { r.Body = io.NopCloser(iotest.ErrReader(errBrokenBody)) },
		func(r *http.Request) { r.Method = "POST" },
		func(r *http.Request) { r.Method = "" },
		func(r *http.Request) { r.Method = "GET / HTTP/1.1\r\n" },
		func(r *http.Request) { r.Close, r.Host = true, "other" },
		func(r *http.Request) { r.Host = "a\r\nEvil: 1" },
		func(r *http.Request) { r.ContentLength = 1 },
		func(r *http.Request) { r.Header = http.Header{"User-Agent": {""}, "A": {" 1", "\xe9"}} },
		func(r *http.Request) { r.Header.Set("A", "1\r\nEvil: 1") },
		func(r *http.Request) { r.Header["A B"] = []string{"1"} },
		func(r *http.Request) { r.Trailer = http.Header{"A": {"\x00"}} },
		func(r *http.Request) { r.Header = nil },
		func(r *http.Request) { r.URL.RawQuery = "a\r\nb" },
		func(r *http.Request) { r.URL.Scheme = "ftp" },
		func(r *http.Request) { r.URL.Host = "" },
		func(r *http.Request) { r.URL = nil },
	} {
		compareTransports(t, okResponse, change)
	}
}

func compareTransports(t *testing.T, response string, change func(*http.Request)) {
	t.Helper()
	for _, pieceSize := range []int{len(response), 1} {
		if pieceSize == 1 && len(response) > 1000 {
			continue
		}
		standard := &http.Transport{DisableCompression: true}
		want := askScriptedServer(standard, response, pieceSize, change)
		var got string
		testutil.Check(t, loop.Run(context.Background(), func(t *loop.Task) error {
			got = askScriptedServer(&loophttp.Transport{Network: loopnet.New(t.Loop())}, response, pieceSize, change)
			return nil
		}))
		if got != want {
			t.Errorf("for %.100q in pieces of %d:\n--- got\n%s\n--- net/http gives\n%s", response, pieceSize, got, want)
		}
	}
}

// askScriptedServer describes what both ends see. The server answers one whole request, and closes.
func askScriptedServer(tr http.RoundTripper, response string, pieceSize int, change func(*http.Request)) string {
	ln := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	var server sync.WaitGroup
	var received string
	server.Go(func() {
		c, err := ln.Accept()
		if err != nil {
			return
		}
		defer c.Close()
		var raw bytes.Buffer
		r, err := http.ReadRequest(bufio.NewReader(io.TeeReader(c, &raw)))
		if err != nil {
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		head, _, _ := strings.Cut(strings.ReplaceAll(raw.String(), ln.Addr().String(), "server"), "\r\n\r\n")
		received = fmt.Sprintf("%q %.40q %d %q", head, body, len(body), r.Trailer)
		for rest := response; rest != ""; rest = rest[pieceSize:] {
			_, _ = io.WriteString(c, rest[:pieceSize])
		}
	})

	var seen testutil.Events
	ctx := httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			seen.Add("%d %q", status, header)
			return nil
		},
	})
	r := testutil.Must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+ln.Addr().String()+"/a%20b?c", nil))
	change(r)
	if resp, err := tr.RoundTrip(r); err != nil {
		seen.Add("failed: EOF %v, broken body %v", errors.Is(err, io.EOF), errors.Is(err, errBrokenBody))
	} else {
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		seen.Add("%s %q %q length %d %q close %v: %q %v %q, own request %v", resp.Proto, resp.Status, resp.Header,
			resp.ContentLength, resp.TransferEncoding, resp.Close, body, err, resp.Trailer, resp.Request == r)
	}
	(&http.Client{Transport: tr}).CloseIdleConnections()
	ln.Close()
	server.Wait()
	return received + "\n" + strings.Join(seen, "\n")
}
