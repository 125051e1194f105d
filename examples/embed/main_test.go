package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func TestLocksOnVirtualTime(t *testing.T) {
	l := looptest.New(t, loop.WithClock(loop.NewFakeClock()))
	handler := routes(l)
	// post makes a request from another goroutine, and lets wait pass on the loop once it has arrived.
	post := func(name string, wait time.Duration) string {
		w, done := httptest.NewRecorder(), make(chan struct{})
		go func() {
			defer close(done)
			handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/locks/"+name, nil))
		}()
		for l.Stats().Backlog == 0 {
			time.Sleep(time.Millisecond)
		}
		testutil.Check(t, l.RunFor(wait))
		<-done
		return fmt.Sprint(w.Code, " ", strings.TrimSpace(w.Body.String()))
	}
	testutil.Equal(t, post("a", 15*time.Second), "200 yours until 2000-01-01T00:00:30Z")
	testutil.Equal(t, post("b", 0), "200 yours until 2000-01-01T00:00:45Z")
	testutil.Equal(t, post("a", maxWait), "409 the lock is taken")
	testutil.Equal(t, post("a", 5*time.Second), "200 yours until 2000-01-01T00:01:00Z")
	testutil.Equal(t, post(strings.Repeat("x", maxName+1), 0), "400 a name has 256 bytes at most")
}

func TestRunServesUntilItsContextEnds(t *testing.T) {
	ln := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, cancel := context.WithCancel(t.Context())
	ran := make(chan error)
	go func() { ran <- run(ctx, ln) }()

	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	fetch := func(method, path string) string {
		response := testutil.Must(client.Do(testutil.Must(http.NewRequest(method, "http://"+ln.Addr().String()+path, nil))))
		defer response.Body.Close()
		return string(testutil.Must(io.ReadAll(response.Body)))
	}
	testutil.Contains(t, fetch(http.MethodPost, "/locks/a"), "yours until")
	testutil.Contains(t, fetch(http.MethodGet, "/debug/vars"), `"loop": {"stats": {"Running":true`)
	testutil.Contains(t, fetch(http.MethodGet, "/debug/loop"), "timer")
	cancel()
	testutil.Check(t, <-ran)
}
