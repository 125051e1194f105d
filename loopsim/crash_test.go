package loopsim_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// crashAfter runs work on the host "server", crashes it, and returns its disk.
func crashAfter(t *testing.T, seed uint64, work func(*loop.Task, *loopsim.World)) fs.FS {
	t.Helper()
	w := loopsim.New(seed)
	w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
		work(task, w)
		w.Crash("server")
		return nil
	})
	run(t, w, sleepFor(time.Hour))
	return w.Disk("server")
}

// wantOutcomes fails unless the seeds reach exactly the outcomes in want.
func wantOutcomes(t *testing.T, seeds uint64, outcome func(seed uint64) string, want ...string) {
	t.Helper()
	reached := map[string]bool{}
	for seed := range seeds {
		reached[outcome(seed)] = true
	}
	if got := slices.Sorted(maps.Keys(reached)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("outcomes:\n got %q\nwant %q", got, want)
	}
}

// durableFile returns the open file "f", which holds data and would survive a crash.
func durableFile(t *testing.T, task *loop.Task, data []byte) *loopfs.File {
	testutil.Check(t, loopfs.ReplaceFile(task, "f", data, 0o644))
	return testutil.Must(loopfs.OpenFile(task, "f", os.O_RDWR, 0))
}

func resized(data []byte, size int) []byte {
	return append(data[:min(size, len(data)):min(size, len(data))], make([]byte, max(size-len(data), 0))...)
}

// A fileEdit is a write, or a truncation to offset if it has no data.
type fileEdit struct {
	offset int
	data   []byte
}

// applyTo returns a copy of file with the edit made, but only the first n bytes of a write.
func (e fileEdit) applyTo(file []byte, n int) []byte {
	if e.data == nil {
		return resized(file, e.offset)
	}
	file = slices.Clone(resized(file, max(len(file), e.offset+n)))
	copy(file[e.offset:], e.data[:n])
	return file
}

// classifyCrash names the entry of the crash table that explains got, from the table alone.
func classifyCrash(got, old []byte, edits []fileEdit) string {
	final := old
	for _, e := range edits {
		final = e.applyTo(final, len(e.data))
	}
	switch {
	case bytes.Equal(got, old):
		return "all lost"
	case bytes.Equal(got, final):
		return "all kept"
	}
	size := map[int]string{len(old): "old size", len(final): "new size"}[len(got)]
	if size == "" {
		size = "size between"
	}
	stale := mayBeStale(len(got), len(old), edits)
	if isSectorMix(got, old, edits, len(final), stale) {
		return "sectors, " + size
	}
	isPrefix := func(prefix []byte) bool {
		return len(got) >= len(prefix) && len(got) <= max(len(prefix), len(final)) && equalButForStale(got, resized(prefix, len(got)), stale)
	}
	before := old
	for _, e := range edits {
		stored := 0 // the longest prefix of this write that got has
		for stored < len(e.data) && e.offset+stored < len(got) && got[e.offset+stored] == e.data[stored] {
			stored++
		}
		if isPrefix(before) || isPrefix(e.applyTo(before, stored)) {
			return "prefix, " + size
		}
		before = e.applyTo(before, len(e.data))
	}
	return fmt.Sprintf("outside the table: %q", got)
}

// isSectorMix reports whether each sector of got is as it was after none, some or all of the edits.
func isSectorMix(got, old []byte, edits []fileEdit, finalSize int, stale []bool) bool {
	if len(got) < min(len(old), finalSize) || len(got) > max(len(old), finalSize) {
		return false
	}
	versions := [][]byte{resized(old, len(got))}
	for _, e := range edits {
		next := slices.Clone(versions[len(versions)-1])
		end := min(finalSize, len(got))
		if changed := next[min(e.offset, end):end]; e.data == nil {
			clear(changed)
		} else {
			copy(changed, e.data)
		}
		versions = append(versions, next)
	}
	for from := 0; from < len(got); from += 512 {
		to := min(from+512, len(got))
		if !slices.ContainsFunc(versions, func(v []byte) bool { return equalButForStale(got[from:to], v[from:to], stale[from:]) }) {
			return false
		}
	}
	return true
}

// mayBeStale marks those of size bytes that the edits have appended to a file of oldSize.
func mayBeStale(size, oldSize int, edits []fileEdit) []bool {
	stale := make([]bool, size)
	for _, e := range edits {
		if e.data == nil {
			oldSize = min(oldSize, e.offset)
		}
		for i := max(e.offset, oldSize); i < min(e.offset+len(e.data), size); i++ {
			stale[i] = true
		}
	}
	return stale
}

// equalButForStale lets got have any byte in place of a zero that may be stale.
func equalButForStale(got, want []byte, stale []bool) bool {
	for i := range got {
		if got[i] != want[i] && (want[i] != 0 || !stale[i]) {
			return false
		}
	}
	return true
}

func crashAfterEdits(t *testing.T, seed uint64, old []byte, edits ...fileEdit) []byte {
	return testutil.Must(fs.ReadFile(crashAfter(t, seed, func(task *loop.Task, _ *loopsim.World) {
		f := durableFile(t, task, old)
		for _, e := range edits {
			if e.data == nil {
				testutil.Check(t, f.Truncate(int64(e.offset)))
			} else {
				testutil.Must(f.WriteAt(e.data, int64(e.offset)))
			}
		}
	}), "f"))
}

func TestCrashReachesEveryOutcomeOfAnUnsyncedWrite(t *testing.T) {
	old, write := bytes.Repeat([]byte("o"), 1200), fileEdit{300, bytes.Repeat([]byte("n"), 1500)}
	wantOutcomes(t, 200, func(seed uint64) string {
		return classifyCrash(crashAfterEdits(t, seed, old, write), old, []fileEdit{write})
	}, "all lost", "all kept", "prefix, old size", "prefix, new size", "prefix, size between",
		"sectors, old size", "sectors, new size", "sectors, size between")

	// A prefix ends at any byte.
	wantOutcomes(t, 100, func(seed uint64) string {
		return string(crashAfterEdits(t, seed, []byte("ooo"), fileEdit{0, []byte("nnn")}))
	}, "ooo", "noo", "nno", "nnn")

	// Any subset of sectors is kept.
	wantOutcomes(t, 300, func(seed uint64) string {
		got := crashAfterEdits(t, seed, bytes.Repeat([]byte("o"), 1536), fileEdit{0, bytes.Repeat([]byte("n"), 1536)})
		return string([]byte{got[0], got[512], got[1024]})
	}, "ooo", "oon", "ono", "onn", "noo", "non", "nno", "nnn")

	// A truncation leaves the old size, the new or one between.
	wantOutcomes(t, 200, func(seed uint64) string {
		return string(crashAfterEdits(t, seed, []byte("abc"), fileEdit{offset: 1}))
	}, "a", "ab", "abc")
}

func TestCrashLeavesNothingOutsideTheTable(t *testing.T) {
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		old, edits := bytes.Repeat([]byte("o"), r.IntN(6000)), make([]fileEdit, 1+r.IntN(4))
		for i := range edits {
			edits[i].offset = r.IntN(6000)
			if r.IntN(4) > 0 {
				edits[i].data = bytes.Repeat([]byte{'1' + byte(i)}, 1+r.IntN(3000))
			}
		}
		if outcome := classifyCrash(crashAfterEdits(t, seed, old, edits...), old, edits); strings.HasPrefix(outcome, "outside") {
			t.Fatalf("seed %d: %s", seed, outcome)
		}
	}
}

// runCommands makes file calls such as "mv a b", which semicolons separate. A new file holds its name, and is synced.
func runCommands(t *testing.T, task *loop.Task, commands string) {
	for command := range strings.SplitSeq(commands, "; ") {
		switch args := strings.Fields(command); args[0] {
		case "create":
			f := testutil.Must(loopfs.Create(task, args[1]))
			testutil.Must(f.Write([]byte(args[1])))
			testutil.Check(t, f.Sync())
		case "mkdir":
			testutil.Check(t, loopfs.MkdirAll(task, args[1], 0o755))
		case "mv":
			testutil.Check(t, loopfs.Rename(task, args[1], args[2]))
		case "rm":
			testutil.Check(t, loopfs.Remove(task, args[1]))
		case "sync":
			testutil.Check(t, loopfs.SyncDir(task, args[1]))
		case "fsync":
			testutil.Check(t, testutil.Must(loopfs.Open(task, args[1])).Sync())
		default:
			t.Fatalf("unknown command %q", command)
		}
	}
}

// tree lists a disk's directories, and its files with their contents.
func tree(disk fs.FS) string {
	var names []string
	_ = fs.WalkDir(disk, ".", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			names = append(names, name+"="+string(testutil.Must(fs.ReadFile(disk, name))))
		} else if name != "." {
			names = append(names, name+"/")
		}
		return nil
	})
	return strings.Join(names, " ")
}

func TestCrashKeepsOrUndoesChangesToNames(t *testing.T) {
	const twoDirs = "mkdir d; create a; sync .; "
	for commands, want := range map[string][]string{
		"create a; create b":                                     {"", "a=a", "b=b", "a=a b=b"},
		"create a; sync .; create b":                             {"a=a", "a=a b=b"},
		"create a; fsync .":                                      {"a=a"},
		"create a; sync .; rm a":                                 {"", "a=a"},
		"create a; sync .; rm a; sync .":                         {""},
		"create a; create b; sync .; mv a b":                     {"a=a b=b", "b=a"},
		"create a; mv a b; mv b c":                               {"", "a=a", "b=a", "c=a"},
		"create a; sync .; mv a b; create a":                     {"a=a", "b=a", "a=a b=a"},
		"mkdir d; create d/a; sync d":                            {"d/ d/a=d/a"},
		"mkdir d; mv d e; create e/a; sync e":                    {"d/ d/a=e/a", "e/ e/a=e/a"},
		"mkdir d/e":                                              {"d/ d/e/"},
		twoDirs + "mv a d/a; sync d":                             {"a=a d/", "d/ d/a=a"},
		twoDirs + "mv a d/a; sync .":                             {"a=a d/", "d/ d/a=a"},
		twoDirs + "mv a d/a; sync .; sync d":                     {"d/ d/a=a"},
		twoDirs + "mv a d/a; mv d/a d/b; sync d":                 {"d/ d/b=a"},
		twoDirs + "create d/b; sync d; mv d/b b; rm d":           {"a=a d/ d/b=d/b", "a=a b=d/b d/", "a=a b=d/b"},
		"mkdir d; mkdir e; sync .; mv d e/d; mv e/d d; mv e d/e": {"d/ e/", "e/ e/d/", "d/ d/e/"},
	} {
		t.Run(commands, func(t *testing.T) {
			wantOutcomes(t, 60, func(seed uint64) string {
				return tree(crashAfter(t, seed, func(task *loop.Task, _ *loopsim.World) { runCommands(t, task, commands) }))
			}, want...)
		})
	}
}

func TestASyncCoversOnlyWhatCameBeforeItsCall(t *testing.T) {
	wantOutcomes(t, 60, func(seed uint64) string {
		return tree(crashAfter(t, seed, func(task *loop.Task, w *loopsim.World) {
			f, second := durableFile(t, task, []byte("oo")), testutil.Must(loopfs.OpenFile(task, "f", os.O_RDWR, 0))
			testutil.Must(f.Write([]byte("n")))
			w.SetDiskLatency(ms, ms)
			task.Loop().Go(func(*loop.Task) error { return f.Sync() })
			task.Loop().Go(func(task *loop.Task) error { return loopfs.SyncDir(task, ".") })
			testutil.Must(second.WriteAt([]byte("n"), 1))
			testutil.Must(loopfs.Create(task, "g"))
			sleep(task, time.Second)
		}))
	}, "f=no", "f=nn", "f=no g=", "f=nn g=")
}

func TestASyncStoresAWholePageAsItWasAtTheCall(t *testing.T) {
	page := func(text string) []byte { return []byte(strings.Repeat(text, 4096)) }
	versions := map[string]bool{}
	for seed := range uint64(40) {
		disk := crashAfter(t, seed, func(task *loop.Task, _ *loopsim.World) {
			f := durableFile(t, task, nil)
			other := testutil.Must(loopfs.OpenFile(task, "f", os.O_WRONLY, 0))
			testutil.Must(f.Write(page("a")))
			task.Loop().Go(func(*loop.Task) error { return testutil.Second(other.Write(page("b"))) })
			testutil.Check(t, f.Sync())
		})
		versions[string(testutil.Must(fs.ReadFile(disk, "f")))] = true
	}
	testutil.Equal(t, versions[string(page("a"))], true)
	testutil.Equal(t, versions[string(page("b"))], true)
}

func TestAWriteWithOSyncIsDurableOnceItHasReturned(t *testing.T) {
	for crashIn, want := range map[time.Duration][]string{ms / 2: {"f=oo", "f=no", "f=nn"}, time.Second: {"f=nn"}} {
		wantOutcomes(t, 40, func(seed uint64) string {
			return tree(crashAfter(t, seed, func(task *loop.Task, w *loopsim.World) {
				durableFile(t, task, []byte("oo"))
				f := testutil.Must(loopfs.OpenFile(task, "f", os.O_WRONLY|os.O_SYNC, 0))
				task.Loop().CallLater(crashIn, func() { w.Crash("server") })
				_, err := f.Write([]byte("nn"))
				testutil.Equal(t, err == nil, crashIn == time.Second)
			}))
		}, want...)
	}
}

func TestAFailedSyncLosesDataUntilItIsWrittenAgain(t *testing.T) {
	outcome := func(rewrite bool) func(uint64) string {
		return func(seed uint64) string {
			w, boots := loopsim.New(seed), 0
			w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
				boots++
				if boots == 1 {
					f := durableFile(t, task, []byte("o"))
					testutil.Must(f.WriteAt([]byte("x"), 1))
					w.SetDiskErrors("server", 1)
					err := f.Sync()
					testutil.ErrorIs(t, err, syscall.EIO)
					return err
				}
				w.SetDiskErrors("server", 0)
				f := testutil.Must(loopfs.OpenFile(task, "f", os.O_RDWR, 0))
				if rewrite {
					testutil.Must(f.Write([]byte("ox")))
				}
				testutil.Must(f.WriteAt([]byte("y"), 2))
				return f.Sync()
			})
			run(t, w, func(task *loop.Task, _ *loopnet.Network) error {
				sleep(task, time.Second)
				w.Restart("server")
				sleep(task, time.Second)
				w.Crash("server")
				return nil
			})
			return regexp.MustCompile(`(?s)o[^x]y`).ReplaceAllString(tree(w.Disk("server")), "o?y") // a zero, or a stale byte
		}
	}
	wantOutcomes(t, 30, outcome(false), "f=oxy", "f=o?y")
	wantOutcomes(t, 30, outcome(true), "f=oxy")
}
