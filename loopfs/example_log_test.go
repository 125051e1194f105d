package loopfs_test

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// A journal is a log of records, each a line of text with a checksum.
type journal struct {
	file    *loopfs.File
	records []string
}

func encode(record string) string {
	return fmt.Sprintf("%08x %s\n", crc32.ChecksumIEEE([]byte(record)), record)
}

// add returns nil once record, which has no newline, would survive a loss of power.
func (j *journal) add(t *loop.Task, record string) error {
	return t.Shield(func() error { // once begun, finish
		if _, err := j.file.Write([]byte(encode(record))); err != nil {
			return err
		}
		if err := j.file.Sync(); err != nil {
			return err
		}
		j.records = append(j.records, record)
		return nil
	})
}

func openJournal(t *loop.Task, name string) (*journal, error) {
	data, err := loopfs.ReadFile(t, name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	j, intact := new(journal), 0
	for line := range strings.Lines(string(data)) {
		_, record, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if line != encode(record) {
			break // a torn write, which was never acknowledged
		}
		j.records, intact = append(j.records, record), intact+len(line)
	}
	// This drops the torn tail, and makes both the name and all that was read durable.
	if err := loopfs.ReplaceFile(t, name, data[:intact], 0o644); err != nil {
		return nil, err
	}
	j.file, err = loopfs.OpenFile(t, name, os.O_WRONLY|os.O_APPEND, 0)
	return j, err
}

func TestJournalKeepsWhatItAcknowledged(t *testing.T) {
	loopsim.Explore(t, 30, func(t *testing.T, w *loopsim.World) {
		var known []string // what the daemon has recovered or acknowledged
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			j, err := openJournal(task, "log")
			if err != nil {
				return err
			}
			if len(j.records) < len(known) || !slices.Equal(j.records[:len(known)], known) {
				return fmt.Errorf("recovered %q, want it to begin with %q", j.records, known)
			}
			w.Sometimes("a record is recovered that was never acknowledged", len(j.records) > len(known))
			for {
				known = j.records
				// The timeout stands for a client that hangs up while its record is being written.
				err := task.Timeout(time.Microsecond, func() error { return j.add(task, strconv.Itoa(len(known))) })
				if err != nil {
					return err
				}
			}
		})
		testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
			if err := w.Storm(task, time.Second, loopsim.Kills|loopsim.Crashes|loopsim.DiskErrors); err != nil {
				return err
			}
			w.Restart("server") // so that the last records are checked too
			return task.Sleep(time.Second / 10)
		}))
	})
}
