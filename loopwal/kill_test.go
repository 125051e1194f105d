package loopwal_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopwal"
)

const victimVariable = "LOOPWAL_TEST_VICTIM"

func nthRecord(n uint32) []byte {
	return bytes.Repeat([]byte{byte(n % snapshotMark)}, int(n*7919%20_000))
}

// appendUntilKilled is a child process. It prints the count of records whenever one is acknowledged.
func appendUntilKilled(name string) {
	panic(loop.Run(context.Background(), func(t *loop.Task) error {
		var state digest
		log, err := loopwal.Open(t, name, state.apply)
		if err != nil {
			return err
		}
		return t.Group(func(g *loop.Group) error {
			for range 8 {
				g.Go(func(t *loop.Task) (err error) {
					for err == nil {
						record := nthRecord(state.Count)
						_ = state.apply(record)
						count, done := state.Count, log.Append(record)
						if count%50 == 0 {
							err = log.Rewrite(t, slices.Values([][]byte{state.snapshot()}))
						} else {
							err = await(t, done)
							if err == nil {
								_, err = fmt.Println(count)
							}
						}
					}
					return err
				})
			}
			return nil
		})
	}))
}

func TestRealKillsLoseNothingAcknowledged(t *testing.T) {
	name := filepath.Join(t.TempDir(), "log")
	recovered := func() (got digest, err error) {
		err = loop.Run(t.Context(), func(task *loop.Task) error {
			log, err := loopwal.Open(task, name, got.apply)
			if err != nil {
				return err
			}
			return log.Close(task)
		})
		return got, err
	}
	var want digest
	for round := range testutil.Scaled(40, 6) {
		child := exec.CommandContext(t.Context(), testutil.Must(os.Executable()))
		child.Env, child.Stderr = append(os.Environ(), victimVariable+"="+name), os.Stderr
		lines := bufio.NewScanner(testutil.Must(child.StdoutPipe()))
		testutil.Check(t, child.Start())
		acknowledged := 0
		for n := 0; lines.Scan(); n++ {
			acknowledged = max(acknowledged, testutil.Must(strconv.Atoi(lines.Text())))
			if n == round*7 {
				testutil.ErrorIs(t, testutil.Second(recovered()), loopfs.ErrLocked)
				testutil.Check(t, child.Process.Kill())
			}
		}
		testutil.Contains(t, child.Wait(), "killed")
		if round%2 == 0 {
			continue // the next child recovers
		}
		got, err := recovered()
		testutil.Check(t, err)
		for want.Count < max(got.Count, uint32(acknowledged)) {
			_ = want.apply(nthRecord(want.Count))
		}
		testutil.Equal(t, got, want)
	}
}
