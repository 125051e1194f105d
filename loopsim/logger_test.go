package loopsim_test

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func TestLogLinesGoIntoTracesAndNotTheDigest(t *testing.T) {
	var text, chrome bytes.Buffer
	digest := func(message string) uint64 {
		w := loopsim.New(1)
		text.Reset()
		chrome.Reset()
		w.SetTrace(&text)
		w.SetChromeTrace(&chrome)
		log := w.Logger("SERVER").With("id", 7)
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			sleep(task, 2*time.Second)
			log.Log(t.Context(), slog.LevelDebug-100, message)
			w.Logger("no host").WithGroup("g").Error("too", "k", 1)
			return nil
		})
		w.SetClockRate("server", 2)
		run(t, w, sleepFor(time.Minute))
		return w.Digest()
	}
	testutil.Equal(t, digest("one"), digest("two\nlines"))
	testutil.Contains(t, &text,
		`1.000000000s  server    log time=2000-01-01T00:00:02.000Z level=DEBUG-100 msg="two\nlines" id=7`+"\n",
		`1.000000000s  "no host"  log time=2000-01-01T00:00:01.000Z level=ERROR msg=too g.k=1`+"\n")
	testutil.Equal(t, json.Valid(chrome.Bytes()), true)
	testutil.Contains(t, &chrome, "DEBUG-100", `"name":"no host"`)
	testutil.Equal(t, strings.Contains(text.String(), "main"), false) // only a report names tasks
}

func TestLoggersSometimesAndNowWorkFromAnyGoroutine(t *testing.T) {
	var text strings.Builder
	w := loopsim.New(1)
	w.SetTrace(&text)
	w.SetChromeTrace(io.Discard)
	w.Host("server", idle)
	run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
		var wg sync.WaitGroup
		defer wg.Wait()
		for range 4 {
			wg.Go(func() {
				for range 50 {
					w.Logger("client").Info("hello", "now", w.Now())
					w.Logger("server").Info("unless it is down")
					w.Sometimes("logged", true)
				}
			})
		}
		for range 50 {
			w.SetClockRate("server", 2)
			w.Restart("server")
			sleep(task, ms)
		}
		return nil
	})
	testutil.Equal(t, strings.Count(text.String(), "msg=hello"), 200)
}

func TestALoggedConnectionErrorNamesItsHostAndTime(t *testing.T) {
	var logged bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
	testutil.Check(t, loopsim.New(1).Run(func(task *loop.Task, n *loopnet.Network) error {
		testutil.Check(t, task.Sleep(time.Minute))
		defer n.Redial("tcp", "localhost:1", func(*loopnet.Conn) {})()
		return task.Sleep(time.Millisecond)
	}))
	testutil.Contains(t, logged.String(), "connection refused", "host=client at=1m0s")
}
