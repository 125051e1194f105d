package looptest_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/loopsync"
	"github.com/tickloop/tickloop/looptest"
)

func TestNotifyWorksInOneBubbleAfterAnother(t *testing.T) {
	for range 2 {
		looptest.Bubble(t, func(t *testing.T, task *loop.Task) error {
			var arrived loopsync.Event
			loopos.Notify(task.Loop(), func(sig os.Signal) {
				testutil.Equal[os.Signal](t, sig, syscall.SIGUSR2)
				arrived.Set()
			}, syscall.SIGUSR1, syscall.SIGUSR2)
			testutil.Check(t, task.Sleep(time.Hour)) // time still passes

			defer task.Loop().Hold("the signal")()
			testutil.Check(t, syscall.Kill(os.Getpid(), syscall.SIGUSR2))
			return arrived.Wait(task)
		})
	}
}
