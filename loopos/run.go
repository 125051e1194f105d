package loopos

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"sync"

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
	if cmd.Cancel != nil {
		cmd.Cancel = sync.OnceValue(cmd.Cancel)
	}
	p, err := Start(t.Loop(), cmd)
	if err != nil {
		return err
	}
	if !hasContext(cmd) || cmd.Cancel == nil && cmd.WaitDelay == 0 {
		return p.waitOrKill(t)
	}
	err = p.Wait(t)
	if p.Ready() {
		return err
	}
	var cancelErr error
	exitErr := t.Shield(func() error {
		cancelErr = p.callCancel(t, cmd.Cancel)
		if cmd.WaitDelay != 0 {
			defer p.killAfter(cmd.WaitDelay).Stop()
		}
		return p.Wait(t)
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

// hasContext reports whether cmd came from exec.CommandContext. If its Cancel has
// been set to nil, to rely on WaitDelay alone, no exported field shows that.
func hasContext(cmd *exec.Cmd) bool {
	ctx := reflect.ValueOf(cmd).Elem().FieldByName("ctx")
	return cmd.Cancel != nil || ctx.IsValid() && !ctx.IsZero()
}

// callCancel calls a command's Cancel, which may be nil and may block. It does not
// use Offload, which a closing loop cancels.
func (p *Process) callCancel(t *loop.Task, cancel func() error) error {
	if cancel == nil {
		return nil
	}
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
