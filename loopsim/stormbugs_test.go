package loopsim_test

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopsync"
)

// findsOnlyTheBug checks that some seeds of run fail with want if the bug is planted, and that none fails if it is not.
func findsOnlyTheBug(t *testing.T, want error, run func(w *loopsim.World, planted bool) error) {
	t.Helper()
	const seeds = 40
	found := 0
	for seed := range uint64(seeds) {
		if err := run(loopsim.New(seed), false); err != nil {
			t.Errorf("the repaired daemon fails seed %d: %v", seed, err)
		}
		if err := run(loopsim.New(seed), true); err != nil {
			testutil.ErrorIs(t, err, want)
			found++
		}
	}
	t.Logf("%d of %d seeds found the bug", found, seeds)
	if found < seeds/10 {
		t.Error("that is too few")
	}
}

// The daemon saves its state as it shuts down. The bug is to do so in place, which
// loses the state if the kill that follows SIGTERM comes between truncating and writing.
func TestStormFindsABugInTheShutdownPath(t *testing.T) {
	errLost := errors.New("the saved state is damaged")
	findsOnlyTheBug(t, errLost, func(w *loopsim.World, planted bool) error {
		const state = "all is well"
		save := loopfs.ReplaceFile
		if planted {
			save = loopfs.WriteFile
		}
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			var quit loopsync.Event
			defer loopos.Notify(task.Loop(), func(os.Signal) { quit.Set() }, syscall.SIGTERM)()
			switch saved, err := loopfs.ReadFile(task, "state"); {
			case errors.Is(err, fs.ErrNotExist):
				if err := loopfs.ReplaceFile(task, "state", []byte(state), 0o600); err != nil {
					return err
				}
			case err != nil:
				return err
			case string(saved) != state:
				return errLost
			}
			if err := quit.Wait(task); err != nil {
				return err
			}
			return save(task, "state", []byte(state), 0o600)
		})
		return w.Run(func(task *loop.Task, _ *loopnet.Network) error {
			if err := w.Storm(task, 30*time.Second, loopsim.Kills, "server"); err != nil {
				return err
			}
			if !w.Up("server") {
				return errors.New("the server is down after the storm")
			}
			return task.Sleep(time.Minute)
		})
	})
}

var errForgotten = errors.New("the server has forgotten a client that is connected")

// runSessionServer checks, after each of several calls of disturb, that a server has a session for its client.
// The bug is that the end of any connection forgets the session, even if a newer one has taken it over.
func runSessionServer(w *loopsim.World, planted bool, disturb func(*loop.Task) error) error {
	var session *loopnet.Conn
	w.Host("server", func(_ *loop.Task, n *loopnet.Network) error {
		testutil.Must(n.Listen("tcp", ":1")).OnAccept(func(c *loopnet.Conn) {
			session = c
			c.OnClosing(func(error) {
				if planted || session == c {
					session = nil
				}
			})
		})
		return nil
	})
	return w.Run(func(task *loop.Task, n *loopnet.Network) error {
		stop := n.Redial("tcp", "server:1", func(*loopnet.Conn) {},
			loopnet.WithBackoff(100*time.Millisecond, time.Second), loopnet.WithErrorHandler(func(error) {}))
		defer stop()
		for range 5 {
			if err := disturb(task); err != nil {
				return err
			}
			if err := task.Sleep(17 * time.Second); err != nil { // for a keep-alive probe, and the dial that follows
				return err
			}
			if session == nil {
				return errForgotten
			}
		}
		return nil
	})
}

func TestStormFindsABugThatNeedsAHalfOpenConnection(t *testing.T) {
	findsOnlyTheBug(t, errForgotten, func(w *loopsim.World, planted bool) error {
		return runSessionServer(w, planted, func(task *loop.Task) error { return w.Storm(task, time.Minute, loopsim.Resets) })
	})
	for seed := range uint64(10) { // resets that tell both ends do not show it
		w := loopsim.New(seed)
		testutil.Check(t, runSessionServer(w, true, func(*loop.Task) error {
			w.ResetConns("client", "server")
			return nil
		}))
	}
}
