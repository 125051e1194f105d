package conformance

import (
	"io"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looptest"
)

// withHandler runs test on virtual time, beside a loophttp server.
func withHandler(t *testing.T, h http.Handler, test func(task *loop.Task, n *loopnet.Network, address string)) {
	looptest.Run(t, func(task *loop.Task) error {
		n := loopnet.New(task.Loop())
		ln := testutil.Must(n.Listen("tcp", "127.0.0.1:0"))
		task.Loop().Go(func(task *loop.Task) error { return (&loophttp.Server{Handler: h}).Serve(task, ln) })
		test(task, n, ln.Addr().String())
		return nil
	}, looptest.NoGrace())
}

func TestPromhttpOnATask(t *testing.T) {
	registry, hits := prometheus.NewRegistry(), prometheus.NewCounterVec(prometheus.CounterOpts{Name: "hits"}, []string{"code"})
	registry.MustRegister(hits)
	metrics := promhttp.InstrumentHandlerCounter(hits, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	withHandler(t, metrics, func(_ *loop.Task, n *loopnet.Network, address string) {
		client := &http.Client{Transport: &loophttp.Transport{Network: n}}
		scrape := func() string {
			resp := testutil.Must(client.Get("http://" + address))
			defer resp.Body.Close()
			return string(testutil.Must(io.ReadAll(resp.Body)))
		}
		scrape()
		scrape()
		testutil.Contains(t, scrape(), `hits{code="200"} 2`)
	})
}

func TestWebSocketOnATask(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, _, _, err := ws.UpgradeHTTP(r, w)
		for err == nil {
			var message []byte
			message, err = wsutil.ReadClientText(c)
			if err == nil {
				err = wsutil.WriteServerText(c, message)
			}
		}
	})
	withHandler(t, echo, func(task *loop.Task, n *loopnet.Network, address string) {
		c := testutil.Must(n.Dial(task, "tcp", address))
		_, _, err := ws.Dialer{}.Upgrade(c, &url.URL{Scheme: "ws", Host: address})
		testutil.Check(t, err)
		for _, message := range []string{"hello", "an hour later"} {
			testutil.Check(t, wsutil.WriteClientText(c, []byte(message)))
			testutil.Equal(t, string(testutil.Must(wsutil.ReadServerText(c))), message)
			testutil.Check(t, task.Sleep(time.Hour))
		}
	})
}
