package loopnet_test

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
)

// onStalledFile runs test while a copy of a file that holds bulk waits for dst.
func onStalledFile(t *testing.T, test func(x *relay, f file, done *loop.Future[struct{}])) {
	name := filepath.Join(t.TempDir(), "bulk")
	onRelay(t, func(x *relay) {
		x.check(os.WriteFile(name, []byte(bulk), 0o600))
		f := testutil.Must(loopfs.Open(x.task, name))
		x.shrinkSendBuffer()
		done := x.run(f)
		x.rest()
		testutil.Equal(x, done.Ready(), false)
		test(x, f, done)
	})
}

func TestCopySendsWhatIsAppendedToACachedFile(t *testing.T) {
	onStalledFile(t, func(x *relay, f file, _ *loop.Future[struct{}]) {
		appender := testutil.Must(os.OpenFile(f.Name(), os.O_WRONLY|os.O_APPEND, 0))
		testutil.Must(appender.WriteString(bulk[:300<<10]))
		x.check(appender.Close())
		x.expectAll(x.out, bulk+bulk[:300<<10])
	})
}

func TestCopyEndsWhereACachedFileWasTruncated(t *testing.T) {
	onStalledFile(t, func(x *relay, f file, done *loop.Future[struct{}]) {
		const size = 2<<20 - 5000
		x.check(os.Truncate(f.Name(), size))
		x.expectAll(x.out, bulk[:size])
		x.check(x.await(done))
		testutil.Equal(x, x.copied, size)
	})
}

func TestClosingACachedFileDoesNotWaitForItsCopy(t *testing.T) {
	onStalledFile(t, func(x *relay, f file, done *loop.Future[struct{}]) {
		x.check(f.Close())
		other := testutil.Must(os.Open(os.Args[0])) // it is likely to get the same descriptor
		defer other.Close()
		received := x.start(func(*loop.Task) error {
			got, err := io.ReadAll(x.out)
			testutil.Equal(x, string(got) == bulk[:x.copied], true)
			return err
		})
		testutil.ErrorIs(x, x.await(done), fs.ErrClosed)
		x.check(x.dst.CloseWrite())
		x.check(x.await(received))
	})
}

func TestAWritableFileCanBeReusedOnceItIsCopied(t *testing.T) {
	text := bulk[:160<<10]
	onRelay(t, func(x *relay) {
		f := testutil.Must(loopfs.Create(x.task, filepath.Join(t.TempDir(), "spool")))
		testutil.Must(f.WriteAt([]byte(text), 0))
		done := x.run(f)
		x.expect(x.out, text[:64<<10]) // the sockets have room for the rest
		x.check(x.await(done))
		testutil.Must(f.WriteAt(make([]byte, len(text)), 0))
		x.expectAll(x.out, text[64<<10:])
	})
}
