package loopsync_test

import (
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// inTask runs test as the main task of a loop on virtual time.
func inTask(t *testing.T, test func(*loop.Task, *loop.Loop), opts ...loop.Option) {
	t.Helper()
	looptest.Run(t, func(task *loop.Task) error {
		test(task, task.Loop())
		return nil
	}, opts...)
}
