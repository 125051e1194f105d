package loopnet_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
)

type copyFunc func(io.Writer, io.Reader) (int64, error)

// readAndWrite is the loop whose results Copy must match.
func readAndWrite(dst io.Writer, src io.Reader) (int64, error) {
	return io.Copy(struct{ io.Writer }{dst}, struct{ io.Reader }{src})
}

// A relay copies what is sent on in from src to dst, after which it arrives on out.
type relay struct {
	*rig
	in, src, dst, out *loopnet.Conn
	copy              copyFunc
	began             time.Time
	copied            int64
}

// eachCopy runs test with the plain loop, which checks the test itself, and then with Copy.
func eachCopy(t *testing.T, test func(*testing.T, copyFunc)) {
	t.Run("loop", func(t *testing.T) { test(t, readAndWrite) })
	t.Run("Copy", func(t *testing.T) { test(t, loopnet.Copy) })
}

func (r *rig) newRelay(copy copyFunc) *relay {
	x := &relay{rig: r, copy: copy}
	x.in, x.src = r.pair()
	x.dst, x.out = r.pair()
	x.began = r.loop.Now()
	return x
}

// onRelay runs test on real TCP.
func onRelay(t *testing.T, test func(*relay)) {
	eachCopy(t, func(t *testing.T, copy copyFunc) {
		onKernel(t, tcp, func(r *rig) {
			x := r.newRelay(copy)
			test(x)
			for _, c := range []*loopnet.Conn{x.in, x.src, x.dst, x.out} {
				c.Abort()
			}
		})
	})
}

// run copies src on a task of its own, and passes the EOF on.
func (x *relay) run(src io.Reader) *loop.Future[struct{}] {
	return x.start(func(*loop.Task) (err error) {
		x.copied, err = x.copy(x.dst, src)
		if err != nil {
			return err
		}
		return x.dst.CloseWrite()
	})
}

func (x *relay) sendAll(text string) {
	x.send(x.in, text)
	x.check(x.in.CloseWrite())
}

func (x *relay) elapsed() time.Duration { return x.loop.Now().Sub(x.began) }

// shrinkSendBuffer makes dst fill up long before a pipe is empty.
func (x *relay) shrinkSendBuffer() {
	x.check(testutil.Must(x.dst.SyscallConn()).Control(func(fd uintptr) {
		x.check(syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, 64<<10))
	}))
}

// stall leaves a copy waiting for dst, with much of its input at hand.
func (x *relay) stall() *loop.Future[struct{}] {
	x.shrinkSendBuffer()
	x.sendAll(bulk)
	x.rest()
	done := x.run(x.src)
	x.rest()
	testutil.Equal(x, done.Ready(), false)
	return done
}

// expectRest reads the end of bulk from src, of which at most 32 KiB may be lost.
func (x *relay) expectRest(src io.Reader) {
	x.Helper()
	rest := string(testutil.Must(io.ReadAll(src)))
	if lost := len(bulk) - len(rest) - int(x.copied); lost < 0 || lost > 32<<10 || !strings.HasSuffix(bulk, rest) {
		x.Errorf("%d bytes were copied and %d lost; the rest is intact: %v", x.copied, lost, strings.HasSuffix(bulk, rest))
	}
}

func wantOp(t testing.TB, err error, op string, cause error) {
	t.Helper()
	if e, ok := errors.AsType[*net.OpError](err); !ok || e.Op != op || !errors.Is(err, cause) {
		t.Errorf("got error %v, want %q in a %s", err, cause, op)
	}
}

// bulk fills a pipe more than once.
var bulk = noise[:2<<20+123]

func TestCopyBetweenStreams(t *testing.T) {
	for _, from := range streams {
		for _, to := range streams {
			t.Run(from.name+" to "+to.name, func(t *testing.T) {
				onBoth(t, from, func(r *rig) {
					x, text := &relay{rig: r, copy: loopnet.Copy}, bulk[:300<<10]
					x.in, x.src = r.pair()
					r.transport = to
					x.dst, x.out = r.pair()
					x.sendAll("skip" + text)
					testutil.Must(r.task.Select(x.src)) // reads ahead
					r.expect(x.src, "skip")
					r.send(x.dst, "queued")
					done := x.run(x.src)
					r.expectAll(x.out, "queued"+text)
					r.check(r.await(done))
					testutil.Equal(t, x.copied, int64(len(text)))
				})
			})
		}
	}
}

func TestCopyBetweenPipes(t *testing.T) {
	onRelay(t, func(x *relay) {
		x.src, x.in = x.pipe()
		x.out, x.dst = x.pipe()
		x.sendAll(bulk)
		x.run(x.src)
		x.expectAll(x.out, bulk)
	})
}

func TestCopyToItself(t *testing.T) {
	onRelay(t, func(x *relay) {
		x.dst = x.src
		x.sendAll(bulk)
		x.run(x.src)
		x.expectAll(x.in, bulk)
	})
}

func TestCopyStopsAtTheLimit(t *testing.T) {
	for _, limit := range []int{-1, 0, 1, 1<<20 + 1, len(bulk) + 5} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			onRelay(t, func(x *relay) {
				x.sendAll(bulk)
				limited, want := &io.LimitedReader{R: x.src, N: int64(limit)}, min(max(limit, 0), len(bulk))
				x.run(limited)
				x.expectAll(x.out, bulk[:want])
				x.expectAll(x.src, bulk[want:])
				testutil.Equal(x, x.copied, int64(want))
				testutil.Equal(x, limited.N, int64(limit-want))
			})
		})
	}
}

func TestCopyKeepsFakeTimeExact(t *testing.T) {
	onRelay(t, func(x *relay) {
		done := x.run(x.src)
		for i := range 20 {
			x.sleep(time.Millisecond)
			x.send(x.in, bulk[:1+i<<13])
			x.expect(x.out, bulk[:1+i<<13])
		}
		testutil.Equal(x, x.elapsed(), 20*time.Millisecond)
		x.check(x.in.CloseWrite())
		x.check(x.await(done))
	})
}

func TestInterruptedCopyGivesItsInputBack(t *testing.T) {
	type future = *loop.Future[struct{}]
	for name, interrupt := range map[string]func(*relay, future){
		"cancelled": func(x *relay, done future) {
			done.Cancel()
			testutil.ErrorIs(x, x.await(done), context.Canceled)
		},
		"write deadline": func(x *relay, done future) {
			x.check(x.dst.SetWriteDeadline(x.began.Add(time.Minute)))
			wantOp(x, x.await(done), "write", os.ErrDeadlineExceeded)
			testutil.Equal(x, x.elapsed(), time.Minute)
		},
		"closed": func(x *relay, done future) {
			x.check(x.dst.Close())
			wantOp(x, x.await(done), "write", net.ErrClosed)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onRelay(t, func(x *relay) {
				interrupt(x, x.stall())
				_ = x.dst.Close() // it may be closed already
				got, err := io.ReadAll(x.out)
				testutil.Equal(x, string(got) == bulk[:x.copied], true)
				testutil.ErrorIs(x, err, syscall.ECONNRESET) // the stream was cut short
				x.expectRest(x.src)
			})
		})
	}
}

func TestCopyReportsWhichEndFailed(t *testing.T) {
	onRelay(t, func(x *relay) {
		done := x.stall()
		x.out.Abort()
		wantOp(x, x.await(done), "write", x.writeAfterReset())
		x.expectRest(x.src)
	})
	onRelay(t, func(x *relay) {
		done := x.run(x.src)
		x.send(x.in, "last")
		x.rest()
		x.in.Abort()
		wantOp(x, x.await(done), "read", syscall.ECONNRESET)
		testutil.Equal(x, x.copied, 4)
	})
}

func TestCopyObeysItsSourceWithBytesAtHand(t *testing.T) {
	// drain returns how many bytes arrive before the stream pauses.
	drain := func(x *relay) (total int) {
		for buf := make([]byte, 1<<20); ; {
			x.check(x.out.SetReadDeadline(x.loop.Now().Add(time.Second)))
			n, err := x.out.Read(buf)
			total += n
			if err != nil {
				x.check(x.out.SetReadDeadline(time.Time{}))
				return total
			}
		}
	}
	t.Run("read deadline", func(t *testing.T) {
		onRelay(t, func(x *relay) {
			done := x.stall()
			x.check(x.src.SetReadDeadline(x.loop.Now()))
			testutil.Equal(x, int64(drain(x)), x.copied)
			wantOp(x, x.await(done), "read", os.ErrDeadlineExceeded)
			x.check(x.src.SetReadDeadline(time.Time{}))
			x.expectRest(x.src)
		})
	})
	t.Run("pause", func(t *testing.T) {
		onRelay(t, func(x *relay) {
			done := x.stall()
			x.src.PauseReading()
			arrived := drain(x)
			testutil.Equal(x, arrived < 1<<20 && !done.Ready(), true)
			x.src.ResumeReading()
			x.expectAll(x.out, bulk[arrived:])
		})
	})
	t.Run("close", func(t *testing.T) {
		onRelay(t, func(x *relay) {
			done := x.stall()
			x.check(x.src.Close())
			testutil.Equal(x, int64(drain(x)), x.copied)
			wantOp(x, x.await(done), "read", net.ErrClosed)
		})
	})
}

func TestCopyAndIdleTimeouts(t *testing.T) {
	t.Run("silent source", func(t *testing.T) {
		onRelay(t, func(x *relay) {
			x.src.SetIdleTimeout(time.Minute)
			x.dst.SetIdleTimeout(61 * time.Second)
			done := x.run(x.src)
			for range 3 {
				x.sleep(50 * time.Second)
				x.send(x.in, "x")
			}
			wantOp(x, x.await(done), "read", loopnet.ErrIdle)
			testutil.Equal(x, x.elapsed(), 210*time.Second)
		})
	})
	t.Run("source that is held back", func(t *testing.T) {
		onRelay(t, func(x *relay) {
			text := bulk[:80<<10] // one pipe can take it all
			x.shrinkSendBuffer()
			x.send(x.dst, bulk)
			x.send(x.in, text)
			x.check(testutil.Must(x.src.SyscallConn()).Control(func(fd uintptr) {
				x.check(syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, len(text))) // grows the buffer
				x.check(syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, 1))
			}))
			x.rest()
			x.src.SetIdleTimeout(time.Minute)
			done := x.run(x.src)
			x.sleep(time.Hour)
			x.expect(x.out, bulk+text)
			testutil.Equal(x, done.Ready(), false)
			wantOp(x, x.await(done), "read", loopnet.ErrIdle)
		})
	})
	t.Run("stalled destination", func(t *testing.T) {
		onRelay(t, func(x *relay) {
			x.dst.SetIdleTimeout(time.Minute)
			wantOp(x, x.await(x.stall()), "write", loopnet.ErrIdle)
			x.expectRest(x.src)
		})
	})
}

func TestCopyLeavesSendsWhole(t *testing.T) {
	onRelay(t, func(x *relay) {
		const note = "<a note between two writes>"
		x.stall()
		x.send(x.dst, note)
		before, after, found := strings.Cut(string(testutil.Must(io.ReadAll(x.out))), note)
		testutil.Equal(x, found && before+after == bulk && len(before) < 1<<20, true)
	})
}

type shoutingConn struct{ *loopnet.Conn }

func (c shoutingConn) Write(p []byte) (int, error) {
	return io.WriteString(c.Conn, strings.ToUpper(string(p)))
}

func TestCopyBypassesNoWrapper(t *testing.T) {
	onRelay(t, func(x *relay) {
		x.sendAll("quiet")
		testutil.Equal(x, testutil.Must(x.copy(shoutingConn{x.dst}, x.src)), 5)
		x.expect(x.out, "QUIET")
	})
}

func TestCopyOutsideATask(t *testing.T) {
	onRelay(t, func(x *relay) {
		var err error
		x.loop.CallSoon(func() { _, err = x.copy(x.dst, x.src) })
		x.rest()
		testutil.Equal(x, err, loopnet.ErrNoTask)
	})
}

type file interface {
	io.ReadWriteSeeker
	io.Closer
	Name() string
}

// onFiles runs test with each type of file, which holds bulk and is opened with flag.
func onFiles(t *testing.T, flag int, test func(*relay, file)) {
	name := filepath.Join(t.TempDir(), "bulk")
	for kind, open := range map[string]func(*relay) file{
		"os":     func(*relay) file { return testutil.Must(os.OpenFile(name, flag, 0)) },
		"loopfs": func(x *relay) file { return testutil.Must(loopfs.OpenFile(x.task, name, flag, 0)) },
	} {
		t.Run(kind, func(t *testing.T) {
			onRelay(t, func(x *relay) {
				x.check(os.WriteFile(name, []byte(bulk), 0o600))
				f := open(x)
				defer f.Close()
				test(x, f)
			})
		})
	}
}

func TestCopyFromAFile(t *testing.T) {
	onFiles(t, os.O_RDONLY, func(x *relay, f file) {
		x.expect(f, bulk[:7])
		x.send(x.dst, "header")
		limited := &io.LimitedReader{R: f, N: 1<<20 + 1}
		done := x.run(limited)
		x.expectAll(x.out, "header"+bulk[7:1<<20+8])
		x.check(x.await(done))
		testutil.Equal(x, limited.N, 0)

		x.dst, x.out = x.pair()
		x.run(f)
		x.expectAll(x.out, bulk[1<<20+8:])
		testutil.Equal(x, x.copied, int64(len(bulk)-1<<20-8))
		testutil.Equal(x, testutil.Must(x.copy(x.dst, f)), 0) // nothing is written, so dst's EOF does not matter
		testutil.Equal(x, x.elapsed(), 0)
	})
}

func TestInterruptedCopyLeavesTheFileOffset(t *testing.T) {
	onFiles(t, os.O_RDONLY, func(x *relay, f file) {
		x.shrinkSendBuffer()
		limited := &io.LimitedReader{R: f, N: int64(len(bulk))}
		done := x.run(limited)
		x.rest()
		done.Cancel()
		testutil.ErrorIs(x, x.await(done), context.Canceled)
		testutil.Equal(x, limited.N+testutil.Must(f.Seek(0, io.SeekCurrent)), int64(len(bulk)))
		x.expectRest(f)
		x.check(x.dst.CloseWrite())
		x.expectAll(x.out, bulk[:x.copied])
	})
}

func TestCopyReportsTheFilesErrors(t *testing.T) {
	onFiles(t, os.O_WRONLY, func(x *relay, f file) {
		testutil.Equal(x, x.await(x.run(f)).Error(), readError(f).Error())
		x.send(x.dst, "still usable")
		x.expect(x.out, "still usable")
	})
	onFiles(t, os.O_RDONLY, func(x *relay, f file) {
		x.shrinkSendBuffer()
		done := x.run(f)
		x.rest()
		x.check(f.Close())
		x.out.OnData(func(data []byte) int { return len(data) })
		testutil.ErrorIs(x, x.await(done), fs.ErrClosed)
	})
}

func TestCopyToAFile(t *testing.T) {
	for name, flag := range map[string]int{"truncated": os.O_TRUNC, "appending": os.O_TRUNC | os.O_APPEND} {
		t.Run(name, func(t *testing.T) {
			onFiles(t, os.O_RDWR|flag, func(x *relay, f file) {
				const limit = 1<<20 + 1
				x.sendAll(bulk)
				testutil.Must(x.task.Select(x.src)) // reads ahead
				testutil.Equal(x, testutil.Must(x.copy(f, io.LimitReader(x.src, limit))), limit)
				testutil.Equal(x, testutil.Must(x.copy(f, x.src)), int64(len(bulk)-limit))
				testutil.Must(f.Seek(0, io.SeekStart))
				x.expectAll(f, bulk)
				testutil.Equal(x, x.elapsed(), 0)
			})
		})
	}
}

func TestCopyToAFileThatFailsGivesItsInputBack(t *testing.T) {
	onFiles(t, os.O_RDONLY, func(x *relay, f file) {
		x.sendAll(bulk)
		x.rest()
		n, err := x.copy(f, x.src)
		testutil.Equal(x, n, 0)
		testutil.ErrorIs(x, err, syscall.EBADF)
		x.expectRest(x.src)
	})
}

func TestCancelledCopyToAFileCountsWhatTheFileTook(t *testing.T) {
	onFiles(t, os.O_RDWR|os.O_TRUNC, func(x *relay, f file) {
		x.send(x.in, bulk)
		done := x.start(func(*loop.Task) (err error) {
			x.copied, err = x.copy(f, x.src)
			return err
		})
		for range 3 {
			x.sleep(0)
		}
		done.Cancel()
		testutil.ErrorIs(x, x.await(done), context.Canceled)
		x.check(x.in.CloseWrite())
		x.expectRest(x.src)
		testutil.Must(f.Seek(0, io.SeekStart))
		x.expectAll(f, bulk[:x.copied])
	})
}

func TestCopyFromAFileInAWorld(t *testing.T) {
	inWorld(t, tcp, func(r *rig) {
		x, text := r.newRelay(loopnet.Copy), bulk[:100<<10]
		r.check(loopfs.WriteFile(r.task, "file", []byte(text), 0o600))
		x.run(testutil.Must(loopfs.Open(r.task, "file")))
		r.expectAll(x.out, text)
	})
}
