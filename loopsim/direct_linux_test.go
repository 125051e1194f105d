package loopsim

import (
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestODirectRefusesWhatIsNotAligned(t *testing.T) {
	for _, bug := range []struct{ offset, start, end int }{{100, 0, 512}, {0, 0, 100}, {0, 1, 513}} {
		checkPlantedBug(t, syscall.EINVAL, "multiples of 512", func(w *World, repaired bool) error {
			return runOnClient(w, func(task *loop.Task) error {
				f, buffer := testutil.Must(reopen(task, nil, syscall.O_DIRECT)), make([]byte, 4096)
				if repaired {
					return testutil.Second(f.WriteAt(buffer[512:1536], 512))
				}
				return testutil.Second(f.WriteAt(buffer[bug.start:bug.end], int64(bug.offset)))
			})
		})
	}
}
