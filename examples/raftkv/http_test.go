package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopstd"
)

// httpTransport returns a transport that uses the HTTP API at addrs.
func httpTransport(addrs []string) transport {
	methods := map[op]string{opOpen: http.MethodPost, opGet: http.MethodGet, opPut: http.MethodPut, opAppend: http.MethodPost}
	return func(t *loop.Task, node int, req request) (resp response, err error) {
		path := fmt.Sprintf("/keys/%s?session=%d&seq=%d", url.PathEscape(req.Key), req.Session, req.Seq)
		if req.Op == opOpen {
			path = "/sessions"
		}
		_, body, err := fetch(t, methods[req.Op], "http://"+addrs[node]+path, req.Value)
		if err != nil {
			return resp, err
		}
		return resp, json.Unmarshal(body, &resp)
	}
}

// fetch makes one HTTP request, on a connection of its own.
func fetch(t *loop.Task, method, url, body string) (status int, reply []byte, err error) {
	err = loopstd.Run(t, func(ctx context.Context, network *loopstd.Net) error {
		transport := &http.Transport{DialContext: network.DialContext}
		defer transport.CloseIdleConnections()
		req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
		if err != nil {
			return err
		}
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		status = resp.StatusCode
		reply, err = io.ReadAll(resp.Body)
		return err
	})
	return status, reply, err
}

// Goroutines need a bubble, where a run may not replay exactly. So this test comes in addition to TestStorm.
func TestStormOverHTTP(t *testing.T) {
	loopsim.Explore(t, max(*seeds/10, 1), func(t *testing.T, w *loopsim.World) {
		seedCryptoRand(t, w)
		var c *cluster
		w.Bubble(t, func(t *testing.T) {
			c = newCluster(w, ":80")
			testutil.Check(t, w.Run(func(t *loop.Task, _ *loopnet.Network) error {
				return c.runStorms(t, loopsim.UsualFaults, func() transport { return httpTransport(hosts) })
			}))
		})
		if !t.Failed() {
			testutil.Check(t, c.history.check())
		}
	})
}

func TestHTTPResponses(t *testing.T) {
	w := loopsim.New(1)
	w.Bubble(t, func(t *testing.T) {
		newCluster(w, ":80")
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
			want := func(method, path, body string, wantStatus int, part string) {
				status, reply, err := fetch(task, method, "http://n1"+path, body)
				if err != nil || status != wantStatus || !strings.Contains(string(reply), part) {
					t.Errorf("%s %s: got %d, %q and %v; want %d and %q", method, path, status, reply, err, wantStatus, part)
				}
			}
			if err := task.Sleep(requestTimeout); err != nil {
				return err
			}
			want("PUT", "/keys/a/b", "x\n", 200, "ok")
			want("POST", "/keys/a/b", "y", 200, "ok")
			want("PUT", "/keys/", "z", 400, "the key is empty")
			want("PUT", "/keys/a/b", "\xff", 400, "UTF-8")
			want("PUT", "/keys/a/b", strings.Repeat("z", maxValueSize+1), 400, "longer than")
			want("POST", "/keys/a/b", strings.Repeat("z", maxValueSize), 507, "would exceed")
			want("PUT", "/keys/a/b?session=x", "z", 400, "must be numbers")
			want("PUT", "/keys/a/b?session=9", "z", 400, "together")
			want("PUT", "/keys/a/b?session=99&seq=1", "z", 410, "unknown")
			want("GET", "/keys/a/b", "", 200, `"value":"x\ny"`)
			want("GET", "/status", "", 200, `"leader":`)
			w.Kill("n2")
			w.Kill("n3")
			want("GET", "/keys/a/b", "", 503, "no answer")
			return nil
		}))
	})
}
