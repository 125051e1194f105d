package loopnet_test

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
)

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
