package loopsim_test

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/simweb"
	"github.com/tickloop/tickloop/internal/testutil/testcert"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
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

// payUnderStorm makes payments with plain net/http, and retries each until it is
// confirmed. Unless the bank deduplicates, one whose reply is lost is applied twice.
func payUnderStorm(t *testing.T, w *loopsim.World, deduplicate bool) {
	const payments = 100
	w.Bubble(t, func(t *testing.T) {
		applied := map[string]int{}
		w.Host("bank", func(task *loop.Task, n *loopnet.Network) error {
			return simweb.Server(nil, func(_ http.ResponseWriter, r *http.Request) {
				_, err := loop.Submit(context.WithoutCancel(r.Context()), n.Loop(), func(*loop.Task) (int, error) {
					if id := r.URL.Path; !deduplicate || applied[id] == 0 {
						applied[id]++
					}
					return 0, nil
				})
				w.Logger("bank").Info("payment", "id", r.URL.Path, "error", err)
			})(task, n)
		})
		w.Invariant(func() error {
			for id, times := range applied {
				if times > 1 {
					return fmt.Errorf("payment %s was applied twice", id)
				}
			}
			return nil
		})
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
			return task.Group(func(g *loop.Group) error {
				g.Go(func(task *loop.Task) error {
					return w.Storm(task, 10*time.Second, loopsim.Partitions|loopsim.Resets|loopsim.Stalls, "client", "bank")
				})
				return loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
					client := simweb.Client(n, nil)
					client.Timeout = time.Second
					for id := 0; id < payments && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
						if _, err := simweb.Body(client.Post(fmt.Sprint("http://bank/", id), "", nil)); err == nil {
							id++
						}
					}
					return nil
				})
			})
		}))
		testutil.Equal(t, len(applied), payments)
	})
}

func TestChildPaysTwice(t *testing.T) {
	childRole(t)
	loopsim.Explore(t, 20, func(t *testing.T, w *loopsim.World) { payUnderStorm(t, w, false) })
}

func TestAStormFindsARetriedPOSTThatIsAppliedTwice(t *testing.T) {
	out, passed := child(t, "pays twice", "^TestChildPaysTwice$")
	testutil.Equal(t, passed, false)
	testutil.Contains(t, out, "was applied twice", "msg=payment", "To replay it:")
	for _, line := range []string{`shrunk from \d\d+ faults to [1-3]\n`, `failed again in [1-5] of [1-5] reruns`} {
		if !regexp.MustCompile(line).MatchString(out) {
			t.Errorf("missing %q in:\n%s", line, out)
		}
	}
}

func TestAStormFindsNothingOnceTheBankDeduplicates(t *testing.T) {
	loopsim.Explore(t, 3, func(t *testing.T, w *loopsim.World) { payUnderStorm(t, w, true) })
}

func TestFilesAndHTTPUnderOneStorm(t *testing.T) {
	loopsim.Explore(t, 3, func(t *testing.T, w *loopsim.World) {
		w.Bubble(t, func(t *testing.T) {
			w.Host("store", func(task *loop.Task, n *loopnet.Network) error {
				return simweb.Server(nil, func(w http.ResponseWriter, r *http.Request) {
					_, err := loop.Submit(r.Context(), n.Loop(), func(task *loop.Task) (int, error) {
						return 0, loopfs.ReplaceFile(task, r.URL.Path, nil, 0o600)
					})
					if err != nil {
						w.WriteHeader(http.StatusServiceUnavailable)
					}
				})(task, n)
			})
			var stored []string
			testutil.Check(t, w.Run(func(task *loop.Task, n *loopnet.Network) error {
				n.Loop().Go(func(task *loop.Task) error {
					return loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
						client := simweb.Client(n, nil)
						for i := 0; ctx.Err() == nil; i++ {
							if _, err := simweb.Body(client.Post(fmt.Sprint("http://store/", i), "", nil)); err == nil {
								stored = append(stored, fmt.Sprint(i))
							}
							time.Sleep(100 * time.Millisecond)
						}
						return nil
					})
				})
				testutil.Check(t, w.Storm(task, 5*time.Second, loopsim.UsualFaults))
				testutil.Check(t, task.Sleep(5*time.Second))
				w.Crash("store")
				return nil
			}))
			testutil.Equal(t, len(stored) > 0, true)
			for _, name := range stored {
				testutil.Check(t, testutil.Second(w.Disk("store").Open(name)))
			}
		})
	})
}
