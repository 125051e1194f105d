package loopfs_test

import (
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// inWorld runs main on a simulated host with an empty disk.
func inWorld(t *testing.T, seed uint64, main func(*loop.Task, *loopsim.World)) {
	t.Helper()
	w := loopsim.New(seed)
	testutil.Check(t, w.Run(func(task *loop.Task, _ *loopnet.Network) error {
		main(task, w)
		return nil
	}))
}

// onRealDisk runs main on a fake clock, with an empty working directory.
func onRealDisk(t *testing.T, main func(*loop.Task)) {
	t.Helper()
	t.Chdir(t.TempDir())
	looptest.Run(t, func(task *loop.Task) error {
		main(task)
		return nil
	})
}

// onBothDisks runs test on the real disk and in a world.
func onBothDisks(t *testing.T, test func(*testing.T, *loop.Task)) {
	t.Run("real", func(t *testing.T) { onRealDisk(t, func(task *loop.Task) { test(t, task) }) })
	t.Run("world", func(t *testing.T) { inWorld(t, 1, func(task *loop.Task, _ *loopsim.World) { test(t, task) }) })
}

// cancelled runs body in a scope that has been cancelled.
func cancelled(task *loop.Task, body func()) {
	_ = task.Timeout(0, func() error {
		err := task.Park()
		body()
		return err
	})
}
