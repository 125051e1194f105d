package loop_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func spawnSleepThen(l *loop.Loop, d time.Duration, err error) *loop.Future[int] {
	return loop.Spawn(l, func(task *loop.Task) (int, error) { return 0, sleepThen(d, err)(task) })
}

func TestFailureThatNobodyLooksAtIsLoggedOnceByTheClose(t *testing.T) {
	log := captureLog(t)
	var unread []*loop.Future[int]
	inTask(t, func(task *loop.Task, l *loop.Loop) {
		unread = append(unread,
			spawnSleepThen(l, 0, errDiskFull),
			loop.Offload(l, func(context.Context) (int, error) { return 0, errDiskFull }),
			spawnSleepThen(l, time.Hour, errNoRoute)) // cancelled by Close
		awaited, called := spawnSleepThen(l, 0, errNoRoute), spawnSleepThen(l, 0, errNoRoute)
		testutil.Check(t, task.Sleep(time.Minute))
		testutil.Equal(t, testutil.Second(awaited.Await(task)), errNoRoute)
		called.OnDone(func(int, error) {})
		testutil.Equal(t, log.count(errDiskFull.Error()), 0)
	})
	runtime.KeepAlive(unread)
	runtime.GC()
	testutil.Equal(t, log.count(errDiskFull.Error()), 2)
	testutil.Equal(t, log.count(errNoRoute.Error())+log.count("canceled"), 0)
}

func TestFailureIsLoggedOnceItsFutureIsCollected(t *testing.T) {
	log, r := captureLog(t), fakeRig(t)
	spawnSleepThen(r.Loop, 0, errDiskFull)
	r.once()
	eventually(t, func() bool {
		runtime.GC()
		return log.count(errDiskFull.Error()) > 0
	})
	testutil.Check(t, r.Close())
	testutil.Equal(t, log.count(errDiskFull.Error()), 1)
}
