package loopfs_test

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopsim"
)

func TestReplaceFileKeepsTheMode(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		for _, mode := range []fs.FileMode{0o400, 0o600, 0o700} {
			testutil.Check(t, loopfs.WriteFile(task, mode.String(), nil, mode))
			testutil.Check(t, replacing(mode.String(), "x")(task))
			testutil.Equal(t, testutil.Must(loopfs.Stat(task, mode.String())).Mode(), mode)
		}
	})
}

func TestReplaceFileKeepsTheOwnerAndBitsThatUmaskWouldClear(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only the superuser can give a file away")
	}
	onRealDisk(t, func(task *loop.Task) {
		const mode = fs.ModeSetuid | 0o777
		testutil.Check(t, os.WriteFile("f", nil, 0o600))
		testutil.Check(t, os.Chown("f", 12, 34))
		testutil.Check(t, os.Chmod("f", mode))
		testutil.Check(t, replacing("f", "x")(task))
		info := testutil.Must(os.Stat("f"))
		owner := info.Sys().(*syscall.Stat_t)
		testutil.Equal(t, fmt.Sprint(info.Mode(), owner.Uid, owner.Gid), fmt.Sprint(mode, 12, 34))
	})
}

func TestReplaceFileReplacesTheTargetOfALink(t *testing.T) {
	onRealDisk(t, func(task *loop.Task) {
		testutil.Check(t, os.MkdirAll("a/b", 0o755))
		testutil.Check(t, os.Symlink("a/b", "dir"))
		testutil.Check(t, os.Symlink("../target", "a/b/second"))
		testutil.Check(t, os.Symlink("dir/second", "first"))
		for _, data := range []string{"made through a dangling link", "replaced"} {
			testutil.Check(t, replacing("first", data)(task))
			testutil.Equal(t, contents(task, "a/target"), data)
			testutil.Equal(t, names(task, ".")+names(task, "a/b"), "[d a/ L dir L first][L second]")
		}
	})
}

func TestReplaceFileRefusesWhatIsNoRegularFile(t *testing.T) {
	onRealDisk(t, func(task *loop.Task) {
		testutil.Check(t, syscall.Mkfifo("fifo", 0o600))
		testutil.Check(t, os.Symlink("fifo", "link"))
		testutil.Check(t, os.Symlink("loop", "loop"))
		for name, want := range map[string]string{
			"fifo":   "replace fifo: file exists and is not a regular file",
			"link":   "replace link: file exists and is not a regular file",
			".":      "replace .: file exists and is a directory",
			"loop":   "replace loop: too many levels of symbolic links",
			"none/f": "replace none/f: no such file or directory",
			"":       "replace : no such file or directory",
		} {
			testutil.Equal(t, fmt.Sprint(replacing(name, "x")(task)), want)
		}
		testutil.Equal(t, names(task, "."), "[p fifo L link L loop]")
	})
}

func TestKillsLeaveNoPileOfTemporaryFiles(t *testing.T) {
	w, boots := loopsim.New(1), 0
	killAt(t, w, func(task *loop.Task) error {
		boots++
		testutil.Equal(t, len(testutil.Must(loopfs.ReadDir(task, "."))), min(boots-1, 1))
		return replacing(fmt.Sprint("snapshot", boots), newData)(task)
	}, slices.Repeat([]time.Duration{time.Millisecond / 2}, 10)...)
	testutil.Equal(t, fmt.Sprint(testutil.Must(fs.ReadDir(w.Disk("server"), "."))), "[- snapshot11]")
}

func TestReplaceFileRemovesOnlyTemporaryFilesThatNobodyHolds(t *testing.T) {
	onBothDisks(t, func(t *testing.T, task *loop.Task) {
		for slot := range 3 {
			testutil.Check(t, writing(fmt.Sprintf(".replace-slot%d.tmp", slot), "another's")(task))
		}
		testutil.Check(t, testutil.Must(loopfs.Open(task, ".replace-slot0.tmp")).Lock())
		testutil.Check(t, replacing("f", "x")(task))
		testutil.Equal(t, names(task, "."), "[- .replace-slot0.tmp - f]")
		testutil.Equal(t, contents(task, ".replace-slot0.tmp")+contents(task, "f"), "another'sx")
	})
}

// Loops share no state, so they meet only on the disk, as processes do.
func TestRivalWritersNeverMixTheirBytes(t *testing.T) {
	t.Chdir(t.TempDir())
	errs := make(chan error)
	for _, letter := range []string{"a", "b", "c", "d"} {
		go func() {
			errs <- loop.Run(t.Context(), func(task *loop.Task) error {
				for range 20 {
					if err := then(replacing("shared", strings.Repeat(letter, 5000)), replacing(letter, letter))(task); err != nil {
						return err
					}
					if got := contents(task, "shared"); strings.Count(got, got[:1]) != 5000 || contents(task, letter) != letter {
						return fmt.Errorf("writer %s found another's bytes", letter)
					}
				}
				return nil
			})
		}()
	}
	for range 4 {
		testutil.Check(t, <-errs)
	}
	testutil.Equal(t, len(testutil.Must(os.ReadDir("."))), 5)
}
