package loopsim

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
)

// stormServer runs main on a lone server, through a storm and a last kill.
func stormServer(w *World, faults Faults, main func(*loop.Task) error) error {
	w.Host("server", func(t *loop.Task, _ *loopnet.Network) error { return main(t) })
	return w.Run(func(t *loop.Task, _ *loopnet.Network) error {
		err := w.Storm(t, time.Second, faults)
		w.Kill("server")
		w.Restart("server")
		return errors.Join(err, t.Sleep(time.Second/10))
	})
}

// runOnClient runs work on the client's disk, which no storm touches.
func runOnClient(w *World, work func(*loop.Task) error) error {
	return w.Run(func(t *loop.Task, _ *loopnet.Network) error { return work(t) })
}

// load returns nothing for a file that does not exist.
func load(t *loop.Task, name string) ([]byte, error) {
	data, err := loopfs.ReadFile(t, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// reopen makes data the durable content of the file "f", and opens that.
func reopen(t *loop.Task, data []byte, flag int) (*loopfs.File, error) {
	if err := loopfs.ReplaceFile(t, "f", data, 0o644); err != nil {
		return nil, err
	}
	return loopfs.OpenFile(t, "f", os.O_RDWR|flag, 0)
}

// A tally is a daemon that counts by appending a byte to a file.
type tally struct {
	acknowledged int
	read         func(*loop.Task, string) ([]byte, error)
	add          func(*loop.Task, *loopfs.File) error
}

func (c *tally) main(t *loop.Task) error {
	data, err := c.read(t, "f")
	if err != nil {
		return err
	}
	data = data[:len(data)-len(bytes.TrimLeft(data, "x"))]
	if len(data) < c.acknowledged {
		return errBitten
	}
	f, err := reopen(t, data, os.O_APPEND)
	for count := len(data); err == nil; count++ {
		c.acknowledged = count
		err = c.add(t, f)
	}
	return err
}

func appendAndSync(_ *loop.Task, f *loopfs.File) error {
	if _, err := f.Write([]byte("x")); err != nil {
		return err
	}
	return f.Sync()
}

func TestTheUsualStormFindsAnIgnoredSyncError(t *testing.T) {
	checkPlantedBug(t, errBitten, "Acknowledge nothing after an error from Sync", func(w *World, repaired bool) error {
		c := tally{read: load, add: appendAndSync}
		if !repaired {
			c.add = func(t *loop.Task, f *loopfs.File) error {
				if _, err := f.Write([]byte("x")); err != nil {
					return err
				}
				if err := f.Sync(); !errors.Is(err, syscall.EIO) {
					return err
				}
				return t.Sleep(time.Millisecond)
			}
		}
		return stormServer(w, UsualFaults, c.main)
	})
}

func TestTheUsualStormFindsAReadErrorTakenForAMissingFile(t *testing.T) {
	checkPlantedBug(t, errBitten, "take only fs.ErrNotExist to mean that a file is missing", func(w *World, repaired bool) error {
		c := tally{read: load, add: appendAndSync}
		if !repaired {
			c.read = func(t *loop.Task, name string) ([]byte, error) {
				data, _ := loopfs.ReadFile(t, name)
				return data, nil
			}
		}
		return stormServer(w, UsualFaults, c.main)
	})
}

func TestTheUsualStormFindsALogThatEndsAtZeros(t *testing.T) {
	const record = "a record"
	line := fmt.Appendf(nil, "%s %08x\n", record, crc32.ChecksumIEEE([]byte(record)))
	checkPlantedBug(t, errBitten, "Find the end of a log by checksums", func(w *World, repaired bool) error {
		return stormServer(w, UsualFaults, func(t *loop.Task) error {
			data, err := load(t, "f")
			if err != nil {
				return err
			}
			end := 0
			for ; end+len(line) <= len(data); end += len(line) {
				next := data[end:][:len(line)]
				intact := bytes.Equal(next, line)
				if repaired && !intact || next[len(next)-1] == 0 {
					break
				} else if !intact {
					return errBitten
				}
			}
			f, err := reopen(t, data[:end], os.O_APPEND)
			for err == nil {
				_, err = f.Write(line)
				if err == nil {
					err = f.Sync()
				}
			}
			return err
		})
	})
}

// The daemon logs the values of a counter. Each line has a checksum, and the log is compacted to its last value.
func TestTheUsualStormFindsOldRecordsThatReappear(t *testing.T) {
	encode := func(generation, value int) []byte {
		text := fmt.Appendf(nil, "%06d %06d", generation, value)
		return fmt.Appendf(text, " %08x\n", crc32.ChecksumIEEE(text))
	}
	checkPlantedBug(t, errBitten, "old records may pass for new ones", func(w *World, repaired bool) error {
		acknowledged := 0
		return stormServer(w, UsualFaults, func(t *loop.Task) error {
			data, err := load(t, "f")
			if err != nil {
				return err
			}
			var generation, value int
			_, _ = fmt.Sscanf(string(data), "%d", &generation) // it is zero in a new log
			for line := range bytes.Lines(data) {
				var g, v int
				_, _ = fmt.Sscanf(string(line), "%d %d", &g, &v) // the checksum judges it
				if !bytes.Equal(line, encode(g, v)) || repaired && g != generation {
					break
				}
				value = v
			}
			if value < acknowledged {
				return errBitten
			}
			for err == nil {
				generation++
				var f *loopfs.File
				f, err = reopen(t, encode(generation, value), os.O_APPEND)
				for i := 0; i < 8 && err == nil; i++ {
					acknowledged = value
					value++
					_, err = f.Write(encode(generation, value))
					if err == nil {
						err = f.Sync()
					}
				}
				if err == nil {
					err = f.Close()
				}
			}
			return err
		})
	})
}

func TestTruncatedBytesCanReappearInALostAppend(t *testing.T) {
	for seed := range uint64(100) {
		w := New(seed)
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			f := testutil.Must(reopen(task, []byte("kept, old"), os.O_APPEND))
			return errors.Join(f.Truncate(6), f.Sync(), testutil.Second(f.Write([]byte("new"))), task.Park())
		})
		testutil.Check(t, runOnClient(w, func(task *loop.Task) error {
			defer w.Crash("server")
			return task.Sleep(time.Second)
		}))
		if string(testutil.Must(fs.ReadFile(w.Disk("server"), "f"))) == "kept, old" {
			return
		}
	}
	t.Error("they never did")
}

// The daemon does not claim to survive a crash, so the storm has only kills.
func TestAKillCutsAWriteShort(t *testing.T) {
	const size = 10_000
	checkPlantedBug(t, errBitten, "Give each record a checksum, or use ReplaceFile", func(w *World, repaired bool) error {
		save := loopfs.ReplaceFile
		if !repaired {
			save = func(t *loop.Task, name string, data []byte, perm fs.FileMode) error {
				f, err := loopfs.OpenFile(t, name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, perm)
				if err != nil {
					return err
				}
				return errors.Join(testutil.Second(f.Write(data)), f.Close())
			}
		}
		return stormServer(w, Kills, func(t *loop.Task) error {
			data, err := load(t, "f")
			if len(data)%size != 0 {
				return errBitten
			}
			for err == nil {
				err = errors.Join(save(t, "f", make([]byte, size), 0o644), t.Sleep(20*time.Millisecond))
			}
			return err
		})
	})
}

func TestPagesOfAFailedSyncAreEvicted(t *testing.T) {
	checkPlantedBug(t, errBitten, "Do not read such data back", func(w *World, repaired bool) error {
		return runOnClient(w, func(task *loop.Task) error {
			f := testutil.Must(reopen(task, []byte("old"), 0))
			testutil.Must(f.Write([]byte("new")))
			w.SetDiskErrors("client", 1)
			testutil.ErrorIs(t, f.Sync(), syscall.EIO)
			w.SetDiskErrors("client", 0)
			if repaired {
				testutil.Must(testutil.Must(loopfs.OpenFile(task, "f", os.O_WRONLY, 0)).Write([]byte("new")))
			}
			if string(testutil.Must(load(task, "f"))) != "new" {
				return errBitten
			}
			return nil
		})
	})
}

func TestAWriteWithOSyncSyncsOnlyItself(t *testing.T) {
	checkPlantedBug(t, errBitten, "syncs only its own bytes. Call Sync", func(w *World, repaired bool) error {
		return stormServer(w, UsualFaults, func(t *loop.Task) error {
			// The first byte commits the one at its own value in the second page.
			data, err := load(t, "f")
			if err != nil {
				return err
			}
			if len(data) > 0 && data[0] != 0 && data[4096+int(data[0])] != 1 {
				return errBitten
			}
			header, err := reopen(t, make([]byte, 8192), os.O_SYNC)
			if err != nil {
				return err
			}
			body, err := loopfs.OpenFile(t, "f", os.O_WRONLY, 0)
			for i := byte(1); err == nil && i != 0; i++ {
				_, err = body.WriteAt([]byte{1}, 4096+int64(i))
				if err == nil && repaired {
					err = body.Sync()
				}
				if err == nil {
					_, err = header.WriteAt([]byte{i}, 0)
				}
			}
			return err
		})
	})
}

func TestWritebackStoresAMiddleVersion(t *testing.T) {
	// The first page is marked busy while the second is written. Recovery trusts the second page if it is
	// new, and then expects no mark, which neither the oldest version of the first page has nor the newest.
	checkPlantedBug(t, errBitten, "Any version that was written may survive", func(w *World, repaired bool) error {
		return stormServer(w, UsualFaults, func(t *loop.Task) error {
			data, err := load(t, "f")
			if err != nil {
				return err
			}
			if len(data) > 0 && data[4096] == 'n' && data[0] == 'b' {
				return errBitten
			}
			for err == nil {
				var f *loopfs.File
				f, err = reopen(t, make([]byte, 8192), 0)
				if err != nil {
					break
				}
				write := func(b byte, off int64, sync bool) {
					if err == nil {
						_, err = f.WriteAt([]byte{b}, off)
					}
					if err == nil && sync {
						err = f.Sync()
					}
				}
				write('b', 0, false)
				write('-', 0, repaired)
				write('n', 4096, true)
				err = errors.Join(err, f.Close())
			}
			return err
		})
	})
}

func TestTruncateReservesNoSpace(t *testing.T) {
	const size = 64 << 10
	checkPlantedBug(t, syscall.ENOSPC, "Write zeros to reserve it", func(w *World, repaired bool) error {
		w.SetDiskSize("client", 2*size)
		return runOnClient(w, func(task *loop.Task) error {
			f := testutil.Must(loopfs.Create(task, "f"))
			testutil.Check(t, f.Truncate(size))
			if repaired {
				testutil.Must(f.Write(make([]byte, size)))
			}
			testutil.ErrorIs(t, loopfs.WriteFile(task, "other", make([]byte, 3*size), 0o644), syscall.ENOSPC)
			return testutil.Second(f.WriteAt([]byte("entry"), size/2))
		})
	})
}

func TestOCreateWithODirectoryIsRefused(t *testing.T) {
	checkPlantedBug(t, syscall.EINVAL, "Use MkdirAll", func(w *World, repaired bool) error {
		return runOnClient(w, func(task *loop.Task) error {
			if repaired {
				return loopfs.MkdirAll(task, "d", 0o755)
			}
			return testutil.Second(loopfs.OpenFile(task, "d", os.O_CREATE|syscall.O_DIRECTORY, 0o755))
		})
	})
}

func TestSameFileTellsFilesApart(t *testing.T) {
	var elsewhere fs.FileInfo
	w := New(1)
	w.Host("server", func(task *loop.Task, _ *loopnet.Network) (err error) {
		elsewhere, err = testutil.Must(loopfs.Create(task, "f")).Stat()
		return err
	})
	testutil.Check(t, runOnClient(w, func(task *loop.Task) error {
		stat := func(name string) fs.FileInfo { return testutil.Must(loopfs.Stat(task, name)) }
		opened := testutil.Must(testutil.Must(loopfs.Create(task, "f")).Stat())
		testutil.Equal(t, os.SameFile(opened, stat("f")), true)
		testutil.Check(t, loopfs.Rename(task, "f", "rotated"))
		testutil.Check(t, loopfs.ReplaceFile(task, "f", nil, 0o644))
		testutil.Equal(t, os.SameFile(opened, stat("rotated")), true)
		testutil.Equal(t, os.SameFile(opened, stat("f")), false)
		testutil.Equal(t, os.SameFile(opened, elsewhere), false)
		return nil
	}))
}

func TestADiskHoldsLittleMoreMemoryThanItsSize(t *testing.T) {
	const size = 4 << 20
	block := make([]byte, size/4)
	fill := func(task *loop.Task, sync bool) {
		f := testutil.Must(loopfs.Create(task, "f"))
		for range size / 1000 {
			testutil.Must(f.Write(block[:1000]))
		}
		if sync {
			testutil.Check(t, f.Sync())
		}
	}
	for name, work := range map[string]func(*loop.Task){
		"full":            func(task *loop.Task) { fill(task, false) },
		"full and synced": func(task *loop.Task) { fill(task, true) },
		"scratch files": func(task *loop.Task) {
			for i := range 50 {
				testutil.Check(t, loopfs.WriteFile(task, fmt.Sprint(i), block, 0o644))
				testutil.Check(t, loopfs.Remove(task, fmt.Sprint(i)))
			}
		},
		"replaced files": func(task *loop.Task) {
			for range 50 {
				testutil.Check(t, loopfs.WriteFile(task, "new", block, 0o644))
				testutil.Check(t, loopfs.Rename(task, "new", "f"))
			}
		},
	} {
		w, before := New(1), testutil.LiveHeap()
		w.SetDiskSize("client", size)
		testutil.Check(t, runOnClient(w, func(task *loop.Task) error {
			work(task)
			if grown := testutil.LiveHeap() - before; grown > size*5/4 {
				t.Errorf("%s: the heap grew by %d KiB, for a disk of %d KiB", name, grown>>10, size>>10)
			}
			return nil
		}))
	}
	runtime.KeepAlive(block)
}

// Explore runs these seeds twice, and must not keep one run's disk during the next.
func TestAFullDiskHoldsLittleMoreMemoryUnderExplore(t *testing.T) {
	const size = 8 << 20
	block := make([]byte, 64<<10)
	before := testutil.LiveHeap()
	Explore(t, 2, func(t *testing.T, w *World) {
		w.SetDiskSize("client", size)
		testutil.Check(t, runOnClient(w, func(task *loop.Task) error {
			f := testutil.Must(loopfs.Create(task, "f"))
			for range size / len(block) {
				testutil.Must(f.Write(block))
			}
			testutil.Check(t, f.Sync())
			if grown := testutil.LiveHeap() - before; grown > size*5/4 {
				t.Errorf("the heap grew by %d KiB, for a disk of %d KiB", grown>>10, size>>10)
			}
			return nil
		}))
	})
}
