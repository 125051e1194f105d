package loopsim_test

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/simweb"
	"github.com/tickloop/tickloop/internal/testutil/testcert"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopstd"
)

func TestHTTP2CarriesParallelUploadsThroughLoss(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		serverTLS, clientTLS := testcert.Configs("web")
		w.SetLoss(0.2)
		w.Host("web", simweb.Server(serverTLS, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.Proto, " ", crc32.ChecksumIEEE(testutil.Must(io.ReadAll(r.Body))))
		}))
		runGoroutine(t, w, func(_ context.Context, n *loopstd.Net) error {
			client, start := simweb.Client(n, clientTLS), time.Now()
			testutil.Must(simweb.Body(client.Get("https://web"))) // the uploads then share this connection
			var uploads sync.WaitGroup
			for i := range 8 {
				uploads.Go(func() {
					data := bytes.Repeat([]byte{byte(i), 1, 2}, 200_000)
					got, err := simweb.Body(client.Post("https://web", "", bytes.NewReader(data)))
					testutil.Equal(t, err, nil)
					testutil.Equal(t, got, fmt.Sprint("HTTP/2.0 ", crc32.ChecksumIEEE(data)))
				})
			}
			uploads.Wait()
			if took := time.Since(start); took < 200*time.Millisecond {
				t.Errorf("took %v, so nothing was sent again", took)
			}
			return nil
		})
	})
}

func TestHTTP2TripsItsPingTimeoutUnderAPartition(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		serverTLS, clientTLS := testcert.Configs("web")
		w.Host("web", simweb.Server(serverTLS, func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}))
		runGoroutine(t, w, func(_ context.Context, n *loopstd.Net) error {
			client := simweb.Client(n, clientTLS)
			client.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{SendPingTimeout: 30 * time.Second, PingTimeout: 7 * time.Second}
			response := testutil.Must(client.Get("https://web"))
			lastFrame := time.Now()
			w.Do(func() { w.Partition("client", "web") })
			testutil.Contains(t, testutil.Second(simweb.Body(response, nil)), "connection lost")
			testutil.Equal(t, time.Since(lastFrame), 37*time.Second)
			return nil
		})
	})
}

func TestAHandlerReachesTheLoopsStateThroughSubmit(t *testing.T) {
	inBubble(t, 1, func(t *testing.T, w *loopsim.World) {
		w.Host("web", func(task *loop.Task, n *loopnet.Network) error {
			minutes := 0
			n.Loop().CallEvery(time.Minute, loop.Burst, func() { minutes++ })
			return simweb.Server(nil, func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprint(w, testutil.Must(loop.Submit(r.Context(), n.Loop(), func(task *loop.Task) (int, error) {
					err := task.Sleep(time.Hour)
					return minutes, err
				})))
			})(task, n)
		})
		runGoroutine(t, w, func(_ context.Context, n *loopstd.Net) error {
			for _, want := range []string{"60", "120"} {
				testutil.Equal(t, testutil.Must(simweb.Body(simweb.Client(n, nil).Get("http://web"))), want)
			}
			return nil
		})
	})
}
