package loop_test

import (
	"io"
	"runtime"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestPackageRunClosesItsLoopHoweverMainEnds(t *testing.T) {
	for _, end := range []func(){doNothing, runtime.Goexit, func() { panic("boom") }} {
		var l *loop.Loop
		testutil.OnGoroutine(func() {
			err := loop.Run(t.Context(), func(task *loop.Task) error {
				l = task.Loop()
				l.OnClose(func() error { return io.EOF })
				end()
				return nil
			})
			testutil.ErrorIs(t, err, io.EOF)
		})
		testutil.Equal(t, l.RunOnce(), loop.ErrClosed)
	}
}

func TestLocalAndRandBelongToOneLoop(t *testing.T) {
	type counter struct{ n int }
	get := func(r *rig) *counter {
		return loop.Local(r.Loop, func(*loop.Loop) *counter { return &counter{n: 1} })
	}
	a, b := newRig(t), newRig(t)
	get(a).n++
	testutil.Equal(t, [2]int{get(a).n, get(b).n}, [2]int{2, 1})
	testutil.Equal(t, a.Rand().Uint64() == b.Rand().Uint64(), false)
}
