package loopsim_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/testcert"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

type worldTest = func(*testing.T, *loopsim.World)

// scriptOnly returns a test whose world runs only fn.
func scriptOnly(fn func(*testing.T, *loopsim.World, *loop.Task) error) worldTest {
	return func(t *testing.T, w *loopsim.World) {
		run(t, w, func(task *loop.Task, _ *loopnet.Network) error { return fn(t, w, task) })
	}
}

// lease has a server say, after a minute, whether its lease of ten seconds still holds.
func lease(now func(*loop.Loop) time.Time) worldTest {
	return func(t *testing.T, w *loopsim.World) {
		w.Host("server", func(task *loop.Task, n *loopnet.Network) error {
			granted := now(task.Loop())
			sleep(task, time.Minute)
			sender(task, n, "client")(now(task.Loop()).Sub(granted) < 10*time.Second)
			return nil
		})
		run(t, w, sleepFor(2*time.Minute))
	}
}

func timeNow(*loop.Loop) time.Time { return time.Now() }

// realStore has a server write a real file, and gives failed the error, if any.
func realStore(failed func(error) (retry bool)) worldTest {
	return func(t *testing.T, w *loopsim.World) {
		file := testutil.Must(os.Create(filepath.Join(t.TempDir(), "store.db")))
		defer file.Close()
		w.Host("server", func(*loop.Task, *loopnet.Network) error {
			for {
				if _, err := file.WriteString("42"); err == nil || !failed(err) {
					return nil
				}
			}
		})
		run(t, w, idle)
	}
}

func giveUp(error) bool { return false }

func writeRealFile(t *testing.T) error {
	return os.WriteFile(filepath.Join(t.TempDir(), "store.db"), []byte("42"), 0o600)
}

func bubbled(test worldTest) worldTest {
	return func(t *testing.T, w *loopsim.World) { w.Bubble(t, func(t *testing.T) { test(t, w) }) }
}

func inSubtest(test worldTest) worldTest {
	return func(t *testing.T, w *loopsim.World) { t.Run("sub", func(t *testing.T) { test(t, w) }) }
}

// afterAnHour calls fn if package time has seen an hour of the world's pass.
func afterAnHour(fn func(*testing.T) error) worldTest {
	return scriptOnly(func(t *testing.T, _ *loopsim.World, task *loop.Task) error {
		start := time.Now()
		sleep(task, time.Hour)
		if time.Since(start) < time.Hour {
			return nil
		}
		return fn(t)
	})
}

// echoOverTLS adds a host "server", and talks to it.
func echoOverTLS(w *loopsim.World, task *loop.Task, n *loopnet.Network, server, client *tls.Config) error {
	w.Host("server", serve(func(_ *loop.Task, c *loopnet.Conn) error { return testutil.Second(io.CopyN(c, c, 2)) }, loopnet.WithTLS(server)))
	sleep(task, time.Second)
	c, err := n.Dial(task, "tcp", "server:7", loopnet.WithTLS(client))
	if err != nil {
		return err
	}
	return echo(c, "hi")
}

func napOnRealTime() { time.Sleep(ms) }

var (
	aboutFiles = []string{"fails the audit", "real file", "store.db", "loopfs", "AllowRealFiles"}
	aboutTime  = []string{"fails the audit", "package time", "Loop.Now", "w.Bubble"}
	aboutBlock = append([]string{"blocks on package time", "audit_test.go"}, aboutTime...)
	notJudged  = []string{"could not judge"}
)

// An auditCase has a test, whether Explore must fail it, and what the output must contain.
type auditCase struct {
	test  worldTest
	fails bool
	want  []string
}

func auditCases() map[string]auditCase {
	serverTLS, clientTLS := testcert.Configs("server")
	return map[string]auditCase{
		"lease on time.Now":     {lease(timeNow), true, append([]string{"seed 0", "first that differs", "4 B", "5 B"}, aboutTime...)},
		"lease on Loop.Now":     {lease((*loop.Loop).Now), false, nil},
		"lease in a bubble":     {bubbled(lease(timeNow)), false, nil},
		"only the error varies": {afterAnHour(func(*testing.T) error { return errBroken }), true, append([]string{"Run fails: broken"}, aboutTime...)},
		"only a panic varies":   {afterAnHour(func(*testing.T) error { panic(errBroken) }), true, aboutTime},
		"only t.Fatal varies":   {afterAnHour(func(t *testing.T) error { t.Fatal(errBroken); return nil }), true, aboutTime},

		"store ignores errors": {realStore(giveUp), true, aboutFiles},
		"store retries":        {realStore(func(error) bool { return true }), true, aboutFiles},
		"store panics":         {realStore(func(err error) bool { panic(err) }), true, aboutFiles},
		"store exits":          {realStore(func(error) bool { os.Exit(3); return false }), true, aboutFiles},
		"store in a bubble":    {bubbled(realStore(giveUp)), true, aboutFiles},
		"store in seed 16": {scriptOnly(func(t *testing.T, _ *loopsim.World, _ *loop.Task) error {
			if strings.HasSuffix(t.Name(), "=16") {
				return writeRealFile(t)
			}
			return nil
		}), true, append([]string{"seed 16 fails", "seed=16$"}, aboutFiles...)},
		"store allowed too late": {scriptOnly(func(t *testing.T, w *loopsim.World, _ *loop.Task) error {
			defer w.AllowRealFiles()
			return writeRealFile(t)
		}), true, aboutFiles},
		"store allowed in Run": {scriptOnly(func(t *testing.T, w *loopsim.World, _ *loop.Task) error {
			w.AllowRealFiles()
			return writeRealFile(t)
		}), false, nil},
		"store allowed": {func(t *testing.T, w *loopsim.World) { w.AllowRealFiles(); realStore(giveUp)(t, w) }, false, nil},
		"store on loopfs": {scriptOnly(func(_ *testing.T, _ *loopsim.World, task *loop.Task) error {
			return loopfs.WriteFile(task, "store.db", []byte("42"), 0o600)
		}), false, nil},
		"files around Run": {func(t *testing.T, w *loopsim.World) {
			testutil.Check(t, writeRealFile(t))
			run(t, w, func(*loop.Task, *loopnet.Network) error { return testutil.Second(os.ReadDir(t.TempDir())) })
			testutil.Check(t, writeRealFile(t))
		}, false, nil},

		"task sleeps": {scriptOnly(func(*testing.T, *loopsim.World, *loop.Task) error {
			napOnRealTime()
			return nil
		}), true, append([]string{"time.Sleep", "napOnRealTime"}, aboutBlock...)},
		"callback sleeps": {scriptOnly(func(_ *testing.T, _ *loopsim.World, task *loop.Task) error {
			task.Loop().CallLater(time.Second, napOnRealTime)
			return task.Sleep(time.Minute)
		}), true, append([]string{"napOnRealTime"}, aboutBlock...)},
		"task awaits a context": {scriptOnly(func(t *testing.T, _ *loopsim.World, _ *loop.Task) error {
			ctx, cancel := context.WithTimeout(t.Context(), ms)
			defer cancel()
			<-ctx.Done()
			return nil
		}), true, aboutBlock},
		"task awaits its goroutines": {scriptOnly(func(*testing.T, *loopsim.World, *loop.Task) error {
			var wg sync.WaitGroup
			wg.Go(func() {})
			wg.Wait()
			return nil
		}), false, nil},
		"task awaits an outsider": {scriptOnly(func(*testing.T, *loopsim.World, *loop.Task) error {
			reply := make(chan struct{})
			outsider <- reply
			select {
			case <-reply:
				return nil
			case <-time.After(time.Minute):
				return errBroken
			}
		}), false, notJudged},

		"logs": {scriptOnly(func(t *testing.T, w *loopsim.World, task *loop.Task) error {
			sleep(task, time.Hour)
			slog.Info("now", "at", time.Now())
			log.Print("now")
			t.Log(time.Now())
			w.Logger("client").Info("now", "at", time.Now())
			return testutil.Second(fmt.Println(time.Now()))
		}), false, nil},
		"times itself": {func(t *testing.T, w *loopsim.World) {
			start := time.Now()
			run(t, w, sleepFor(time.Hour))
			testutil.Equal(t, time.Since(start) < time.Hour, true)
		}, false, nil},
		"TLS for longer than its certificate lasts": {func(t *testing.T, w *loopsim.World) {
			run(t, w, func(task *loop.Task, n *loopnet.Network) error {
				sleep(task, 48*time.Hour)
				return echoOverTLS(w, task, n, serverTLS, clientTLS)
			})
		}, false, nil},
		"TLS with a certificate that is made late": {func(t *testing.T, w *loopsim.World) {
			run(t, w, func(task *loop.Task, n *loopnet.Network) error {
				sleep(task, 48*time.Hour)
				serverTLS, clientTLS := testcert.Configs("server")
				return echoOverTLS(w, task, n, serverTLS, clientTLS)
			})
		}, false, nil},
		"lease beside TLS": {func(t *testing.T, w *loopsim.World) {
			w.Host("user", func(task *loop.Task, n *loopnet.Network) error { return echoOverTLS(w, task, n, serverTLS, clientTLS) })
			afterAnHour(func(*testing.T) error { return errBroken })(t, w)
		}, true, aboutTime},
		"deadlines on both clocks": {func(t *testing.T, w *loopsim.World) {
			w.Host("server", echoServer)
			run(t, w, func(task *loop.Task, n *loopnet.Network) error {
				c := dial(task, n)
				for _, now := range []func() time.Time{time.Now, task.Loop().Now} {
					for _, d := range []time.Duration{-time.Second, 0, time.Second, 24 * time.Hour} {
						testutil.Check(t, c.SetReadDeadline(now().Add(d)))
						testutil.Equal(t, errors.Is(readByte(c), os.ErrDeadlineExceeded), true)
					}
				}
				return nil
			})
		}, false, nil},
		"lease on Loop.Now in a subtest": {inSubtest(lease((*loop.Loop).Now)), false, nil},
		"lease on time.Now in a subtest": {inSubtest(lease(timeNow)), true, aboutTime},
		"t.Fatal varies in a subtest":    {inSubtest(afterAnHour(func(t *testing.T) error { t.Fatal(errBroken); return nil })), true, aboutTime},
		"subtests beside a context and a cleanup": {func(t *testing.T, w *loopsim.World) {
			done := make(chan struct{})
			go func() { <-t.Context().Done(); close(done) }()
			t.Cleanup(func() { <-done })
			run(t, w, sleepFor(time.Hour))
			t.Run("sub", func(t *testing.T) { t.Parallel() })
		}, false, nil},
		"a subtest that uses its parent's name": {func(t *testing.T, w *loopsim.World) {
			name := t.Name()
			t.Run("sub", func(t *testing.T) { run(t, w, sleepFor(time.Duration(len(name)))) })
		}, false, notJudged},
		"error varies after t.Deadline": {func(t *testing.T, w *loopsim.World) {
			t.Deadline()
			afterAnHour(func(*testing.T) error { return errBroken })(t, w)
		}, true, aboutTime},
		"t.Deadline in a task": {scriptOnly(func(t *testing.T, _ *loopsim.World, _ *loop.Task) error {
			t.Deadline()
			return nil
		}), false, notJudged},
		"centuries": {func(t *testing.T, w *loopsim.World) {
			const years = 365 * 24 * time.Hour
			w.SetLimits(100, 290*years)
			run(t, w, sleepFor(280*years))
		}, false, notJudged},
		"traced": {func(t *testing.T, w *loopsim.World) { w.SetTrace(io.Discard); lease(timeNow)(t, w) }, false, []string{"not audited"}},
	}
}

// outsider takes channels for a goroutine that TestChildAudits starts before Explore, and which closes them.
var outsider = make(chan chan struct{})

func TestChildAudits(t *testing.T) {
	test := auditCases()[childRole(t)].test
	t.Parallel()
	defer close(outsider)
	go func() {
		for reply := range outsider {
			close(reply)
		}
	}()
	loopsim.Explore(t, 1, func(*testing.T, *loopsim.World) {})
	t.Run("sub", func(t *testing.T) { loopsim.Explore(t, 17, test) })
}

func TestTheAuditFailsRealFilesAndRealTimeAndNothingElse(t *testing.T) {
	for role, c := range auditCases() {
		t.Run(role, func(t *testing.T) {
			out, passed := child(t, role, "^TestChildAudits$", "-test.v")
			if passed == c.fails || c.want == nil && strings.Contains(out, "loopsim: ") {
				t.Fatalf("passed is %v, with:\n%s", passed, out)
			}
			testutil.Contains(t, out, c.want...)
		})
	}
}

func TestTheAuditAllowsOutputThatIsRedirectedToAFile(t *testing.T) {
	file := testutil.Must(os.Create(filepath.Join(t.TempDir(), "output")))
	defer file.Close()
	cmd := testutil.Child(t, "^TestChildAudits$", childVariable+"=logs")
	cmd.Args, cmd.Stdout, cmd.Stderr = append(cmd.Args, "-test.v"), file, file
	testutil.Check(t, cmd.Run())
	testutil.Equal(t, strings.Contains(string(testutil.Must(os.ReadFile(file.Name()))), "loopsim: "), false)
}

func TestAReplayIsNotAudited(t *testing.T) {
	t.Setenv("TICKLOOP_REPLAY", "0")
	_, passed := child(t, "lease on time.Now", "^TestChildAudits$")
	testutil.Equal(t, passed, true)
}

// TestChildListsItsWork appends what it does to the file that its role names.
func TestChildListsItsWork(t *testing.T) {
	file := testutil.Must(os.OpenFile(childRole(t), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
	defer file.Close()
	fmt.Fprint(file, "before ")
	defer fmt.Fprint(file, "deferred ")
	loopsim.Explore(t, 1, func(t *testing.T, w *loopsim.World) {
		fmt.Fprint(file, strings.TrimPrefix(filepath.Base(t.Name()), "seed="), " ")
		run(t, w, idle)
	})
	fmt.Fprint(file, "after ")
}

func TestTheAuditRunsFourSeedsInOneChildAndSkipsTheRestOfTheTest(t *testing.T) {
	t.Setenv("TICKLOOP_SEEDS", "15-70")
	name := filepath.Join(t.TempDir(), "work")
	child(t, name, "^TestChildListsItsWork$")
	_, work, _ := strings.Cut(string(testutil.Must(os.ReadFile(name))), " 70 ")
	testutil.Equal(t, work, "before 15 15 16 16 32 32 48 48 deferred after deferred ")
}
