package loopfs_test

import (
	"context"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
)

func readSome(t *testing.T, f io.Reader, room int, want string) {
	t.Helper()
	p := make([]byte, room)
	n, err := f.Read(p)
	testutil.Equal(t, string(p[:n]), want)
	testutil.Equal(t, err == io.EOF, want == "")
}

func TestReadSeesEveryChangeToACachedFile(t *testing.T) {
	onRealDisk(t, func(task *loop.Task) {
		other := testutil.Must(os.Create("f"))
		defer other.Close()
		testutil.Must(other.WriteString("abcdef"))
		f := testutil.Must(loopfs.OpenFile(task, "f", os.O_RDWR|os.O_APPEND, 0))
		readSome(t, f, 2, "ab")
		testutil.Must(other.WriteAt([]byte("C"), 2))
		readSome(t, f, 2, "Cd")
		testutil.Must(other.WriteString("gh"))
		readSome(t, f, 9, "efgh")
		readSome(t, f, 9, "")
		testutil.Must(other.WriteString("ijkl"))
		readSome(t, f, 1, "i")
		testutil.Check(t, other.Truncate(10))
		readSome(t, f, 3, "j")
		testutil.Equal(t, testutil.Must(f.Seek(-9, io.SeekCurrent)), 1)
		readSome(t, f, 1, "b")
		testutil.Must(f.Write([]byte("!"))) // which moves the offset to the end
		readSome(t, f, 1, "")
		testutil.Must(f.Seek(0, io.SeekStart))
		testutil.Check(t, other.Truncate(0))
		readSome(t, f, 1, "")
	})
}

func TestCachedReadWaitsForEarlierCalls(t *testing.T) {
	onRealDisk(t, func(task *loop.Task) {
		testutil.Check(t, os.WriteFile("f", []byte("old"), 0o600))
		f := testutil.Must(loopfs.OpenFile(task, "f", os.O_RDWR, 0))
		for _, call := range []func(){
			func() { testutil.Check(t, f.Sync()) },
			func() { testutil.Must(f.WriteAt([]byte("new"), 0)) },
			func() { readSome(t, f, 2, "ne") },
			func() { testutil.Check(t, f.Close()) },
			func() { testutil.ErrorIs(t, testutil.Second(f.Read(make([]byte, 1))), fs.ErrClosed) },
		} {
			done := task.Loop().Go(func(*loop.Task) error { call(); return nil })
			defer func() { testutil.Must(done.Await(task)) }()
		}
	})
}

func TestCachedReadObeysCancellation(t *testing.T) {
	onRealDisk(t, func(task *loop.Task) {
		testutil.Check(t, os.WriteFile("f", []byte("text"), 0o600))
		f := testutil.Must(loopfs.Open(task, "f"))
		cancelled(task, func() {
			testutil.ErrorIs(t, testutil.Second(f.Read(make([]byte, 1))), context.Canceled)
			testutil.ErrorIs(t, testutil.Second(loopfs.ReadFile(task, "f")), context.Canceled)
		})
		readSome(t, f, 9, "text")
	})
}

func TestCachedReadsShareTheTurn(t *testing.T) {
	const size = 256 << 10
	onRealDisk(t, func(task *loop.Task) {
		testutil.Check(t, os.WriteFile("f", make([]byte, size), 0o600))
		f, p := testutil.Must(loopfs.Open(task, "f")), make([]byte, size)
		for _, c := range []struct {
			perTurn int
			call    func()
		}{
			{128, func() { _, _ = f.Read(p[:1]) }},
			{128, func() { _, _ = f.Read(p) }}, // at the end of the file
			{16, func() { testutil.Must(f.ReadAt(p, 0)) }},
			{16, func() { testutil.Must(loopfs.ReadFile(task, "f")) }},
		} {
			before := task.Loop().Stats().Turns
			for range 4 * c.perTurn {
				c.call()
			}
			if turns := task.Loop().Stats().Turns - before; turns < 3 {
				t.Errorf("%d calls took %d turns, want at least 3", 4*c.perTurn, turns)
			}
		}
	})
}

func TestReadFileSeesEveryChangeToACachedFile(t *testing.T) {
	onRealDisk(t, func(task *loop.Task) {
		testutil.Check(t, os.Symlink("f", "link"))
		for _, size := range []int{0, 1, 4095, 4096, 4097, 256 << 10, 256<<10 + 1, 1} {
			text := strings.Repeat("x", size)
			testutil.Check(t, os.WriteFile("f", []byte(text), 0o600))
			for _, name := range []string{"f", "./link", testutil.Must(os.Getwd()) + "/f"} {
				testutil.Equal(t, string(testutil.Must(loopfs.ReadFile(task, name))), text)
			}
		}
		testutil.Check(t, os.Remove("f"))
		testutil.Equal(t, testutil.Second(loopfs.ReadFile(task, "f")).Error(), testutil.Second(os.ReadFile("f")).Error())
	})
}
