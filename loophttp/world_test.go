package loophttp_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func serveInWorld(h http.HandlerFunc) func(*loop.Task, *loopnet.Network) error {
	return func(t *loop.Task, n *loopnet.Network) error {
		return (&loophttp.Server{Handler: h}).Serve(t, testutil.Must(n.Listen("tcp", ":80")))
	}
}

// A retrier repeats any request that fails, which is wrong for a POST.
type retrier struct{ http.RoundTripper }

func (tr retrier) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := tr.RoundTripper.RoundTrip(r)
	if err != nil {
		return tr.RoundTripper.RoundTrip(r)
	}
	return resp, nil
}

// payThroughProxy has a client make payments during a storm. None may be made twice, and a receipt must be whole and true.
func payThroughProxy(t *testing.T, w *loopsim.World, wrap func(http.RoundTripper) http.RoundTripper) {
	paid := map[string]int{}
	receipt := func(payment string) string { return strings.Repeat(payment, 1000) }
	w.Host("server", serveInWorld(func(rw http.ResponseWriter, r *http.Request) {
		paid[r.URL.Path]++
		if paid[r.URL.Path] > 1 {
			t.Errorf("payment %s was made twice", r.URL.Path)
		}
		for range 2 {
			_ = loophttp.Task(r).Sleep(100 * time.Millisecond)
			_, _ = io.WriteString(rw, receipt(r.URL.Path))
		}
	}))
	w.Host("proxy", func(t *loop.Task, n *loopnet.Network) error {
		return serveInWorld(proxyTo("server", wrap(&loophttp.Transport{Network: n})).ServeHTTP)(t, n)
	})
	testutil.Check(t, w.Run(func(task *loop.Task, n *loopnet.Network) error {
		client := &http.Client{Transport: &loophttp.Transport{Network: n}}
		pay := func(payment string) error {
			resp, err := client.Post("http://proxy"+payment, "", nil)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			got, err := io.ReadAll(resp.Body)
			if err != nil || resp.StatusCode != http.StatusOK {
				return fmt.Errorf("%s: %w", resp.Status, err)
			}
			testutil.Equal(t, string(got) == receipt(payment)+receipt(payment) && paid[payment] > 0, true)
			return nil
		}
		storm := task.Loop().Go(func(t *loop.Task) error { return w.Storm(t, 20*time.Second, loopsim.UsualFaults) })
		for i := 0; !storm.Ready(); i++ {
			next := task.Loop().After(500 * time.Millisecond) // on a fixed schedule, one fault does not move the next one's target
			err := task.Timeout(400*time.Millisecond, func() error { return pay(fmt.Sprint("/", i)) })
			w.Sometimes("a payment fails", err != nil)
			w.Sometimes("a payment succeeds", err == nil)
			testutil.Check(t, next.Wait(task))
		}
		testutil.Check(t, task.Sleep(time.Hour))
		return pay("/last")
	}))
}

func TestProxyReplaysUnderStorms(t *testing.T) {
	loopsim.Explore(t, sized(48, 4), func(t *testing.T, w *loopsim.World) {
		payThroughProxy(t, w, func(tr http.RoundTripper) http.RoundTripper { return tr })
	})
}

func TestStormFindsARetriedPost(t *testing.T) {
	const planted = "LOOPHTTP_PLANTED"
	if os.Getenv(planted) != "" {
		loopsim.Explore(t, 48, func(t *testing.T, w *loopsim.World) {
			payThroughProxy(t, w, func(tr http.RoundTripper) http.RoundTripper { return retrier{tr} })
		})
		return
	}
	cmd := testutil.Child(t, "^"+t.Name()+"$", planted+"=1")
	report, err := cmd.CombinedOutput()
	testutil.Contains(t, err, "exit status 1")
	testutil.Contains(t, string(report), "was made twice", " faults to 1\n")
}
