// Package harness runs this project's own tests on a task. It is apart from package
// testutil because it imports the loop and the simulator, whose inner tests use that one.
package harness

import (
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/looptest"
)

// InTask runs test as the main task of a loop on virtual time.
func InTask(t *testing.T, test func(*loop.Task, *loop.Loop), opts ...loop.Option) {
	t.Helper()
	looptest.Run(t, func(task *loop.Task) error {
		test(task, task.Loop())
		return nil
	}, opts...)
}

// InWorld runs test on a simulated host, "client", with an empty disk.
func InWorld(t *testing.T, seed uint64, test func(*loop.Task, *loopsim.World)) {
	t.Helper()
	w := loopsim.New(seed)
	testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
		test(task, w)
		return nil
	}))
}

// OnRealDisk runs test on virtual time, with an empty working directory.
func OnRealDisk(t *testing.T, test func(*loop.Task)) {
	t.Helper()
	t.Chdir(t.TempDir())
	InTask(t, func(task *loop.Task, _ *loop.Loop) { test(task) })
}

// OnBothDisks runs test on the real disk and in a world.
func OnBothDisks(t *testing.T, test func(*testing.T, *loop.Task)) {
	t.Run("real", func(t *testing.T) { OnRealDisk(t, func(task *loop.Task) { test(t, task) }) })
	t.Run("world", func(t *testing.T) { InWorld(t, 1, func(task *loop.Task, _ *loopsim.World) { test(t, task) }) })
}

// Cancelled runs body in a scope that has been cancelled.
func Cancelled(task *loop.Task, body func()) {
	_ = task.Timeout(0, func() error {
		err := task.Park()
		body()
		return err
	})
}
