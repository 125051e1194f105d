package loopos

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/tickloop/tickloop/loop"
)

// Run starts cmd and waits for it. If t is cancelled, Run ends and reaps the
// child, and then returns context.Canceled. By default it kills the child at once.
//
// For a command from [exec.CommandContext], cancelling t acts as the end of that
// context does. Run calls cmd.Cancel, on another goroutine, and kills the child if
// it is still there after cmd.WaitDelay, in real time. With a WaitDelay of zero it
// waits for as long as the child takes, unless Cancel is nil too. An error from
// Cancel is added to the result, except that after [os.ErrProcessDone] the result
// is the child's own. Cancel is called once, even if the context also ends.
func Run(t *loop.Task, cmd *exec.Cmd) error {
	if err := t.CheckpointFor(nil); err != nil {
		return err
	}
	p, err := Start(t.Loop(), cmd)
	if err != nil {
		return err
	}
	if p.canceller == nil || !p.canceller.hasCancel && cmd.WaitDelay == 0 {
		return p.waitOrKill(t)
	}
	err = p.Wait(t)
	if p.Ready() && p.endedByCancellation(t) == nil {
		return err
	}
	var cancelErr error
	exitErr := t.Shield(func() error {
		if p.canceller.hasCancel {
			cancelErr = p.callCancel(t, cmd.Cancel)
		}
		if cmd.WaitDelay != 0 {
			defer p.killAfter(cmd.WaitDelay)()
		}
		return p.wait(t)
	})
	switch {
	case cancelErr == nil:
		return err
	case errors.Is(cancelErr, os.ErrProcessDone):
		return exitErr
	default:
		return errors.Join(err, fmt.Errorf("loopos: cancel %s: %w", p.name, cancelErr))
	}
}
