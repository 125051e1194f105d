package loopos_test

import (
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/loopsync"
	"github.com/tickloop/tickloop/looptest"
)

func record(l *loop.Loop, events *testutil.Events) io.Writer {
	return loopos.Lines(l, func(line []byte) { events.Add("%s", line) })
}

func TestLinesArriveBeforeWaitReturns(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		var events testutil.Events
		cmd := shell(`printf 'one\r\n\nt'; sleep 0.01; printf 'wo\nunfinished'`)
		cmd.Stdout = record(task.Loop(), &events)
		testutil.Check(t, loopos.Run(task, cmd))
		events.Want(t, "one", "", "two", "unfinished")
		return nil
	})
}

func TestManyLinesKeepTheirOrder(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		count := 0
		cmd := exec.Command("seq", "100000")
		cmd.Stdout = loopos.Lines(task.Loop(), func(line []byte) {
			count++
			if string(line) != strconv.Itoa(count) {
				t.Fatalf("line %d is %q", count, line)
			}
		})
		testutil.Check(t, loopos.Run(task, cmd))
		testutil.Equal(t, count, 100000)
		return nil
	}, loop.WithPostLimit(1))
}

func TestLongLinesComeInPieces(t *testing.T) {
	const limit = 1 << 20
	full := strings.Repeat("x", limit)
	looptest.Run(t, func(task *loop.Task) error {
		var sizes []int
		cmd := exec.Command("cat")
		cmd.Stdin = strings.NewReader(full + "\n" + full + "\r\n" + full + full + "abc\n" + full + "\r")
		cmd.Stdout = loopos.Lines(task.Loop(), func(line []byte) { sizes = append(sizes, len(line)) })
		testutil.Check(t, loopos.Run(task, cmd))
		testutil.Equal(t, fmt.Sprint(sizes), fmt.Sprint([]int{limit, limit, limit, limit, 3, limit, 1}))
		return nil
	})
}

func TestChildrenThatShareLinesKeepTheirLinesWhole(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		var events testutil.Events
		var begun loopsync.Event
		shared := record(task.Loop(), &events)
		first, second := shell("printf begun; echo >&2; exec cat"), shell("echo other")
		first.Stdout, second.Stdout = shared, shared
		first.Stderr = loopos.Lines(task.Loop(), func([]byte) { begun.Set() })
		stdin := testutil.Must(first.StdinPipe())
		p := testutil.Must(loopos.Start(task.Loop(), first))
		testutil.Check(t, begun.Wait(task))
		testutil.Check(t, loopos.Run(task, second))
		stdin.Close()
		testutil.Check(t, p.Wait(task))
		events.Want(t, "other", "begun")
		return nil
	})
}

func TestWrappedLinesDeliverTheLastOneOnClose(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		var events testutil.Events
		lines := record(task.Loop(), &events)
		cmd := shell(`printf 'one\ntwo'`)
		cmd.Stdout = io.MultiWriter(lines, io.Discard)
		testutil.Check(t, loopos.Run(task, cmd))
		events.Want(t, "one")
		testutil.Check(t, lines.(io.Closer).Close())
		testutil.Check(t, task.Settle())
		events.Want(t, "two")
		return nil
	})
}

func TestLinesHoldTheWriterBackUntilTheLoopCatchesUpOrCloses(t *testing.T) {
	l := looptest.New(t)
	w := loopos.Lines(l, func([]byte) {})
	backlog := []byte(strings.Repeat("1234567\n", 32<<10))
	testutil.Must(w.Write(backlog))

	written := make(chan error)
	write := func() { written <- testutil.Second(w.Write(backlog)) }
	go write()
	select {
	case err := <-written:
		t.Fatalf("Write went past the backlog limit, with error %v", err)
	case <-time.After(20 * time.Millisecond):
	}
	testutil.Check(t, l.RunOnce())
	testutil.Check(t, <-written)

	testutil.Check(t, l.Close())
	testutil.Must(w.Write(backlog))
	go write()
	testutil.ErrorIs(t, <-written, loop.ErrClosed)
}

func TestPanicCostsOneLine(t *testing.T) {
	var events testutil.Events
	looptest.Run(t, func(task *loop.Task) error {
		cmd := shell(`printf 'a\nb\nc\n'`)
		cmd.Stdout = loopos.Lines(task.Loop(), func(line []byte) {
			if string(line) == "b" {
				panic("bad line")
			}
			events.Add("%s", line)
		})
		return loopos.Run(task, cmd)
	}, loop.WithErrorHandler(func(err error) { events.Add("%v", err.(*loop.PanicError).Value) }))
	events.Want(t, "a", "bad line", "c")
}

func TestLinesTakeABoundedShareOfEachTurnAndAllPrecedeWait(t *testing.T) {
	for name, wrap := range map[string]func(io.Writer) io.Writer{
		"direct":  func(w io.Writer) io.Writer { return w },
		"wrapped": func(w io.Writer) io.Writer { return io.MultiWriter(w) },
	} {
		t.Run(name, func(t *testing.T) {
			looptest.Run(t, func(task *loop.Task) error {
				l, total, most := task.Loop(), 0, 0
				inTurn := 0
				cmd := exec.Command("seq", "30000")
				cmd.Stdout = wrap(loopos.Lines(l, func([]byte) {
					total, inTurn = total+1, inTurn+1
					if inTurn == 1 {
						l.CallSoon(func() { most, inTurn = max(most, inTurn), 0 })
					}
				}))
				testutil.Check(t, loopos.Run(task, cmd))
				testutil.Equal(t, total, 30000)
				if most > 128 {
					t.Errorf("one turn delivered %d lines, want 128 at most", most)
				}
				return nil
			})
		})
	}
}

func TestWaitEndsThoughAnotherChildFloodsTheSameLines(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		var flooding loopsync.Event
		heard := false
		shared := loopos.Lines(task.Loop(), func(line []byte) {
			flooding.Set()
			heard = heard || string(line) == "quiet"
		})
		loud, quiet := exec.Command("yes"), shell("echo quiet")
		loud.Stdout, quiet.Stdout = shared, shared
		testutil.Must(loopos.Start(task.Loop(), loud))
		testutil.Check(t, flooding.Wait(task))
		testutil.Check(t, loopos.Run(task, quiet))
		testutil.Equal(t, heard, true)
		return nil
	})
}

func TestCloseDeliversTheLinesThatWereWritten(t *testing.T) {
	l, count := looptest.New(t), 0
	testutil.Must(io.WriteString(loopos.Lines(l, func([]byte) { count++ }), strings.Repeat("\n", 50000)))
	testutil.Check(t, l.Close())
	testutil.Equal(t, count, 50000)
}

func TestLinesAreTheSameHoweverTheWritesFall(t *testing.T) {
	var text strings.Builder
	var want []string
	for size := range 550 {
		for _, line := range []string{strings.Repeat("x", 2*size), strconv.Itoa(size) + "\ry", ""} {
			want = append(want, line)
			text.WriteString(line + []string{"\n", "\r\n"}[len(want)%2])
		}
	}
	for _, writeSize := range []int{7, 1023, 1024, 1025, 32 << 10} {
		l := looptest.New(t)
		var kept [][]byte
		w := loopos.Lines(l, func(line []byte) {
			kept = append(kept, line)
			_ = append(line, "spoilt"...)
		})
		for piece := range slices.Chunk([]byte(text.String()), writeSize) {
			testutil.Must(w.Write(piece))
			clear(piece)
			for range 1 + writeSize>>10 { // or Write would come to wait for this goroutine
				testutil.Check(t, l.RunOnce())
			}
		}
		testutil.Check(t, l.Close())
		testutil.Equal(t, len(kept), len(want))
		for i, line := range kept {
			testutil.Equal(t, string(line), want[i])
		}
	}
}

func TestKeptLineHoldsLittleMemory(t *testing.T) {
	const writes = 200
	l, text := looptest.New(t), []byte("keep\n"+strings.Repeat(strings.Repeat("x", 999)+"\n", 30))
	var kept [][]byte
	w := loopos.Lines(l, func(line []byte) {
		if string(line) == "keep" {
			kept = append(kept, line)
		}
	})
	before := testutil.LiveHeap()
	for range writes {
		testutil.Must(w.Write(text))
		testutil.Check(t, l.RunOnce())
	}
	if each := (testutil.LiveHeap() - before) / writes; each > 2<<10 {
		t.Errorf("each kept line holds %d bytes", each)
	}
	testutil.Equal(t, len(kept), writes)
}
