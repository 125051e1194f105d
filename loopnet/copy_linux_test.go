package loopnet_test

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/internal/inflight"
	kernel "github.com/tickloop/tickloop/internal/kernel/network"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looptest"
)

// A meteredStack counts the bytes that its dialled streams move through user space.
type meteredStack struct {
	sock.Stack
	bytes *int
}

type meteredStream struct {
	sock.Stream
	sock.Splicer
	bytes *int
}

func (s meteredStream) Write(p []byte) (int, error) {
	n, err := s.Stream.Write(p)
	*s.bytes += n
	return n, err
}

func (s meteredStream) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	*s.bytes += n
	return n, err
}

func (s meteredStack) Dial(network string, remote net.Addr, opts sock.Options) (sock.Stream, error) {
	stream := testutil.Must(s.Stack.Dial(network, remote, opts))
	return meteredStream{stream, stream.(sock.Splicer), s.bytes}, nil
}

func TestCopyKeepsTheBytesInTheKernel(t *testing.T) {
	name := filepath.Join(t.TempDir(), "bulk")
	testutil.Check(t, os.WriteFile(name, []byte(bulk), 0o600))
	osFile := testutil.Must(os.Open(name))
	defer osFile.Close()
	looptest.Run(t, func(task *loop.Task) error {
		l, metered := task.Loop(), 0
		loopnet.NewOver(l, meteredStack{inflight.Count(l, kernel.New(l)), &metered})
		x := newRig(t, task, tcp).newRelay(loopnet.Copy)
		x.src, x.in = x.in, x.src // so that in is not metered
		x.sendAll(bulk)
		for _, src := range []io.Reader{io.LimitReader(x.src, flood), osFile} {
			x.dst, x.out = x.pair()
			x.run(src)
			x.expectAll(x.out, bulk)
			testutil.Equal(t, metered, 0)
		}
		dst := testutil.Must(os.Create(name))
		x.src, x.in = x.pair()
		x.sendAll(bulk)
		testutil.Equal(t, testutil.Must(loopnet.Copy(dst, x.src)), int64(len(bulk)))
		testutil.Equal(t, metered, 0)
		x.check(dst.Close())
		return nil
	}, looptest.NoGrace())
}

func TestCopyFromAFileThatIsNotCached(t *testing.T) {
	onFiles(t, os.O_RDONLY, func(x *relay, f file) {
		same := testutil.Must(os.Open(f.Name()))
		defer same.Close()
		x.check(same.Sync())
		x.check(unix.Fadvise(int(same.Fd()), 0, 0, unix.FADV_DONTNEED))
		x.run(f)
		x.expectAll(x.out, bulk)
		testutil.Equal(x, x.elapsed(), 0)
	})
}

// A socket that never fills would let a copy that counts only its calls run for 128 MiB in one turn.
func TestCopyYieldsAsOftenAsTheLoop(t *testing.T) {
	f := testutil.Must(os.Create(filepath.Join(t.TempDir(), "sparse")))
	defer f.Close()
	testutil.Check(t, f.Truncate(64<<20))
	looptest.Run(t, func(task *loop.Task) error {
		l := task.Loop()
		loopnet.NewOver(l, bottomlessStack{inflight.Count(l, kernel.New(l))})
		dst, _ := newRig(t, task, tcp).pair()
		before := l.Stats().Turns
		testutil.Equal(t, testutil.Must(loopnet.Copy(dst, f)), 64<<20)
		if turns := l.Stats().Turns - before; turns < 30 {
			t.Errorf("the copy took %d turns, want about one for each 2 MiB", turns)
		}
		return nil
	}, looptest.NoGrace())
}

// The dialled streams of a bottomlessStack discard whole files at once.
type bottomlessStack struct{ sock.Stack }

type bottomlessStream struct {
	sock.Stream
	sock.Splicer
}

func (s bottomlessStack) Dial(network string, remote net.Addr, opts sock.Options) (sock.Stream, error) {
	return bottomlessStream{Stream: testutil.Must(s.Stack.Dial(network, remote, opts))}, nil
}

func (bottomlessStream) SendFile(file, size int) (int, error) {
	_, err := syscall.Seek(file, int64(size), io.SeekCurrent)
	return size, err
}

func TestCopyGetsPastUrgentData(t *testing.T) {
	onRelay(t, func(x *relay) {
		testutil.Must(io.WriteString(x.in, "before"))
		x.check(testutil.Must(x.in.SyscallConn()).Control(func(fd uintptr) {
			x.check(syscall.Sendto(int(fd), []byte("!"), syscall.MSG_OOB, nil))
		}))
		x.sendAll(" after")
		x.rest()
		x.run(x.src)
		x.expectAll(x.out, "before after")
	})
}

func TestCopyFromAFileThatClaimsToBeEmpty(t *testing.T) {
	const name = "/proc/self/cmdline"
	onRelay(t, func(x *relay) {
		f := testutil.Must(os.Open(name))
		defer f.Close()
		for _, src := range []io.Reader{f, testutil.Must(loopfs.Open(x.task, name))} {
			testutil.Must(x.copy(x.dst, src))
			x.expect(x.out, strings.Join(os.Args, "\x00")+"\x00")
		}
	})
}

func openPipes() (n int) {
	for _, fd := range testutil.Must(filepath.Glob("/proc/self/fd/*")) {
		if target, _ := os.Readlink(fd); strings.HasPrefix(target, "pipe:") { // that of the listing itself is gone
			n++
		}
	}
	return n / 2
}

func TestCopiesShareALimitedNumberOfPipes(t *testing.T) {
	text, before := bulk[:300<<10], openPipes()
	onKernel(t, streams[1], func(r *rig) {
		r.pair() // opens the poller, which on kqueue has a pipe of its own
		withLoop := openPipes()
		var relays []*relay
		for range 40 {
			x := r.newRelay(loopnet.Copy)
			x.shrinkSendBuffer()
			x.run(x.src)
			relays = append(relays, x)
		}
		r.rest()
		testutil.Equal(t, openPipes()-withLoop, 0) // a copy that waits for input holds none
		for _, x := range relays {
			x.sendAll(text)
		}
		r.rest()
		testutil.Equal(t, openPipes()-withLoop, 16)
		for _, x := range relays {
			r.expectAll(x.out, text)
		}
		testutil.Equal(t, openPipes()-withLoop, 0)
	})
	testutil.Equal(t, openPipes(), before)
}

func TestLoopsShareOneBudgetOfPipes(t *testing.T) {
	stall := func(r *rig) {
		for range 12 {
			x := r.newRelay(loopnet.Copy)
			x.shrinkSendBuffer()
			x.run(x.src)
			x.sendAll(bulk[:300<<10])
		}
		r.rest()
	}
	onKernel(t, streams[1], func(r *rig) {
		stall(r)
		done := make(chan struct{})
		go func() {
			defer close(done)
			onKernel(t, streams[1], func(r *rig) {
				r.pair()
				before := openPipes()
				stall(r)
				testutil.Equal(t, openPipes()-before, 16-12)
			})
		}()
		<-done
	})
}

func TestIdleLoopKeepsNoPipe(t *testing.T) {
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		x := newRig(t, task, tcp).newRelay(loopnet.Copy)
		before := openPipes()
		x.run(x.src)
		for range 2 {
			x.send(x.in, "x")
			x.expect(x.out, "x")
			for start := time.Now(); openPipes() > before; x.sleep(20 * time.Millisecond) {
				if time.Since(start) > 30*time.Second {
					t.Fatal("the spare pipe is still open")
				}
			}
		}
		return nil
	}))
}
