//go:build !race

package loopnet_test

import (
	"context"
	"io"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestEchoAllocatesNothing(t *testing.T) {
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		r := newRig(t, task, tcp)
		a, b := r.pair()
		echo(b)
		message := make([]byte, 64)
		testutil.Equal(t, testing.AllocsPerRun(1000, func() {
			testutil.Must(a.Write(message))
			testutil.Must(io.ReadFull(a, message))
		}), 0)
		return nil
	}))
}
