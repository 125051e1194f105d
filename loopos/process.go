package loopos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/loop"
)

// A Process is a child that was started on a loop. It is a source for Select,
// ready once Wait would return.
type Process struct {
	loop    *loop.Loop
	child   *os.Process
	name    string
	endHold func() // ends the current Hold or KeepAlive
	disown  func() // takes it off the list of children that Close kills

	canceller *canceller // nil unless the command has a context

	reaped chan struct{} // closed by the goroutine that waits for the child, once err is set
	err    error
	exit   *loop.Future[struct{}] // settled on the loop, after the exit and the last line
}

var _ loop.Awaitable = (*Process)(nil)

// Start starts cmd, which keeps a fake clock from jumping until it has exited.
// Do not call cmd.Wait, and read cmd.ProcessState only after [Process.Wait] has
// reported the exit. On a closed loop the error matches [loop.ErrClosed].
//
// As in package exec, a Stdin, Stdout or Stderr that is not an *os.File is used
// from another goroutine, so it must not touch the loop's state: see [Lines].
// All that the child wrote is delivered, however slow the writer. A descendant that
// has inherited the pipe gets one second more, or cmd.WaitDelay if that is set and shorter,
// and none if the child failed. Then it finds the pipe closed, and if the child
// succeeded the error of Wait matches [exec.ErrWaitDelay].
//
// Start blocks the loop for as long as cmd.Start takes. Loop.Close kills the child and waits up to 5 seconds
// to reap it; its error names one that remains.
//
// One writer for both Stdout and Stderr keeps their order. If a Read of Stdin is still blocked cmd.WaitDelay
// after the exit, or one second if that is zero, its goroutine is left running, and a successful child's Wait
// matches exec.ErrWaitDelay.
func Start(l *loop.Loop, cmd *exec.Cmd) (*Process, error) {
	children := childrenOf(l)
	children.inner.MustBeOnLoop()
	if isClosed(children.closed) {
		return nil, fmt.Errorf("loopos: start %q: %w", cmd.Path, loop.ErrClosed)
	}
	canceller := newCanceller(cmd)
	streams, err := startPiped(cmd)
	if err != nil {
		return nil, err
	}
	exit, settle := loop.NewPromise[struct{}](l)
	p := &Process{
		loop:   l,
		child:  cmd.Process,
		name:   fmt.Sprintf("process %d (%s)", cmd.Process.Pid, cmd.Path),
		reaped: make(chan struct{}),
		exit:   exit,

		canceller: canceller,
	}
	p.endHold = l.Hold(p.name)
	node := children.running.Add(p)
	p.disown = func() { children.running.Remove(node) }
	notifyExit := l.Notice(func() {
		p.disown()
		children.afterLines(streams, func() {
			settle(struct{}{}, nil)
			p.endHold()
		})
	})
	go func() {
		defer close(p.reaped)
		p.err = streams.finish(cmd.Wait())
		notifyExit()
	}()
	return p, nil
}

// Wait waits until the child has exited and its output has been delivered, and
// returns the error of [exec.Cmd.Wait]. Any number of tasks may call it, at any
// time. If t is cancelled it returns context.Canceled, and the child runs on
// unless the same cancellation has ended the context of [exec.CommandContext].
func (p *Process) Wait(t *loop.Task) error {
	err := p.wait(t)
	if cancelled := p.endedByCancellation(t); cancelled != nil {
		return cancelled
	}
	return err
}

// endedByCancellation returns t's cancellation if the child has exited after its
// command's context ended, so that its result says nothing about its work.
func (p *Process) endedByCancellation(t *loop.Task) error {
	if p.Ready() && p.canceller.interrupted(p.err) && t.IsCancellation(context.Canceled) {
		return context.Canceled
	}
	return nil
}

func (p *Process) wait(t *loop.Task) error {
	if err := t.CheckpointFor(p); err != nil {
		return err
	}
	if !p.Ready() {
		if _, err := p.exit.Await(t); err != nil {
			return err
		}
	}
	return p.err
}

// Signal sends sig to the child. It returns [os.ErrProcessDone] if the child has
// been reaped, even if Wait has yet to report that.
//
// The child's descendants do not get the signal.
func (p *Process) Signal(sig os.Signal) error { return p.child.Signal(sig) }

// Stop sends sig, kills the child if it has not exited after grace, and returns
// what Wait does. The grace is in real time, whatever the loop's clock, since
// the child runs in real time. If t is cancelled, even before the call, Stop
// kills and reaps the child at once and returns context.Canceled.
func (p *Process) Stop(t *loop.Task, sig os.Signal, grace time.Duration) error {
	if err := p.signalIfAlive(sig); err != nil {
		return err
	}
	defer p.loop.Hold("stopping " + p.name)()
	defer p.killAfter(grace)()
	return p.waitOrKill(t)
}

// SetBusy says whether the child keeps a fake clock from jumping, as it does at
// first. Turn that off for one that runs as long as the test, such as a server.
// Waiting for a child is never a deadlock, busy or not.
func (p *Process) SetBusy(busy bool) {
	if p.Ready() {
		return
	}
	p.endHold()
	if busy {
		p.endHold = p.loop.Hold(p.name)
	} else {
		p.endHold = p.loop.KeepAlive(p.name)
	}
}

// Release lets the child outlive the loop, as a successor must: Close neither kills it nor waits
// for it, and it does not keep a fake clock from jumping. Unlike with [os.Process.Release], the
// other methods still work, and the child is reaped if it exits before this process does.
//
// A stream that is not an *os.File is a pipe that ends with this process, and what goes to [Lines] after
// Close is dropped. The context of [exec.CommandContext] no longer applies to the child.
func (p *Process) Release() {
	childrenOf(p.loop).inner.MustBeOnLoop()
	p.disown()
	p.canceller.release()
	p.SetBusy(false)
}

// Ready reports whether Wait would return at once. A nil Process is never ready.
func (p *Process) Ready() bool { return p != nil && p.exit.Ready() }

// Subscribe implements [loop.Awaitable].
func (p *Process) Subscribe(w loop.Waker) {
	if p != nil {
		p.exit.Subscribe(w)
	}
}

// Unsubscribe implements [loop.Awaitable].
func (p *Process) Unsubscribe(w loop.Waker) {
	if p != nil {
		p.exit.Unsubscribe(w)
	}
}

// killAfter kills the child after d of real time.
func (p *Process) killAfter(d time.Duration) (stop func()) {
	// If the child has exited there is nothing to do, and nothing can be done if it may not be signalled.
	return realtime.AfterFunc(d, func() { _ = p.child.Kill() })
}

// waitOrKill is a Wait that leaves no child behind.
func (p *Process) waitOrKill(t *loop.Task) error {
	err := p.Wait(t)
	if p.Ready() {
		return err
	}
	if killErr := p.signalIfAlive(os.Kill); killErr != nil {
		return errors.Join(err, killErr)
	}
	_ = t.Shield(func() error { return p.Wait(t) }) // its error would only report the kill
	return err
}

func (p *Process) signalIfAlive(sig os.Signal) error {
	if err := p.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("loopos: signal %s: %w", p.name, err)
	}
	return nil
}
