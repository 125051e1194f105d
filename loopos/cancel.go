package loopos

import (
	"errors"
	"os"
	"os/exec"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/tickloop/tickloop/loop"
)

// A canceller watches the Cancel of a command from exec.CommandContext. Both Run and
// package exec may call that, since a task's cancellation also ends the task's context.
type canceller struct {
	hasCancel bool
	cancelled atomic.Bool // Cancel has been called, and did not find the child done
	released  atomic.Bool // the context no longer applies
}

// newCanceller makes cmd.Cancel run at most once, and not after a release. It returns nil if cmd has no context.
func newCanceller(cmd *exec.Cmd) *canceller {
	if !hasContext(cmd) {
		return nil
	}
	c := &canceller{hasCancel: cmd.Cancel != nil}
	cancel := cmd.Cancel
	cmd.Cancel = sync.OnceValue(func() error {
		switch {
		case c.released.Load():
			cmd.WaitDelay = 0 // package exec reads this next, and would kill the child after it
			return os.ErrProcessDone
		case cancel == nil:
			return os.ErrProcessDone // for package exec, the same as no Cancel
		}
		err := cancel()
		c.cancelled.Store(!errors.Is(err, os.ErrProcessDone))
		return err
	})
	return c
}

// release detaches the child from its context. It does nothing on nil.
func (c *canceller) release() {
	if c != nil {
		c.released.Store(true)
	}
}

// interrupted reports whether the end of the context may explain the result of a child that has exited.
func (c *canceller) interrupted(exitErr error) bool {
	if c == nil || c.released.Load() {
		return false
	}
	if c.hasCancel {
		return c.cancelled.Load()
	}
	exit, ok := errors.AsType[*exec.ExitError](exitErr)
	return ok && !exit.Exited() // package exec kills it after WaitDelay
}

// hasContext reports whether cmd came from exec.CommandContext. If its Cancel has
// been set to nil, to rely on WaitDelay alone, no exported field shows that.
func hasContext(cmd *exec.Cmd) bool {
	ctx := reflect.ValueOf(cmd).Elem().FieldByName("ctx")
	return cmd.Cancel != nil || ctx.IsValid() && !ctx.IsZero()
}

// callCancel calls a command's Cancel, which may block. It does not
// use Offload, which a closing loop cancels.
func (p *Process) callCancel(t *loop.Task, cancel func() error) error {
	defer p.loop.Hold("cancelling " + p.name)()
	returned, settle := loop.NewPromise[struct{}](p.loop)
	notify := p.loop.Notice(func() { settle(struct{}{}, nil) })
	var cancelErr error
	go func() {
		cancelErr = cancel()
		notify()
	}()
	if _, err := returned.Await(t); err != nil {
		return err
	}
	return cancelErr
}
