package disk

import (
	"errors"
	"fmt"
	"sync"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/loop"
)

// maxHelpers bounds the goroutines, and so the threads, that one loop's file calls
// occupy. Further calls wait in a queue, which holds at most one for each task or open file.
const maxHelpers = 64

// A kernel runs each call on a helper goroutine. The helpers are separate from
// those of loop.Offload, so that neither kind of work can hold up the other.
type kernel struct {
	queued  container.Queue[*Call]
	running container.List[*helper]
	idle    []*helper
	loop    *loop.Loop
	exited  sync.WaitGroup
}

// Kernel returns the machine's own files, for l.
func Kernel(l *loop.Loop) Disk {
	k := &kernel{loop: l}
	l.AddTransitCheck("file calls", func() bool { return k.running.Len() > 0 })
	return k
}

func (k *kernel) Start(c *Call) {
	if k.running.Len() == maxHelpers {
		k.queued.Push(c)
		return
	}
	h := k.idleHelper()
	h.call, h.returned = c, false
	k.running.Push(&h.node, h)
	k.exited.Add(1)
	go h.entry()
}

func (k *kernel) idleHelper() *helper {
	if last := len(k.idle) - 1; last >= 0 {
		h := k.idle[last]
		k.idle = k.idle[:last]
		return h
	}
	h := &helper{kernel: k}
	h.entry = h.run
	h.notify = k.loop.Notice(func() { k.finish(h) })
	return h
}

// finish runs on the loop after h's call has returned.
func (k *kernel) finish(h *helper) {
	if !k.running.Remove(&h.node) { // it was abandoned
		return
	}
	c := h.call
	h.call, k.idle = nil, append(k.idle, h)
	if k.queued.Len() > 0 {
		k.Start(k.queued.Pop())
	}
	c.Done()
}

func (k *kernel) Abandon() error {
	k.queued = container.Queue[*Call]{}
	var errs []error
	for h := range k.running.All() {
		k.running.Remove(&h.node)
		errs = append(errs, h.abandon())
	}
	k.exited.Wait() // for the helpers whose calls have returned
	return errors.Join(errs...)
}

// A helper carries one call at a time to a goroutine, and its result back to the loop.
type helper struct {
	kernel *kernel
	node   container.Node[*helper]
	call   *Call
	entry  func() // run, bound once so that starting a call allocates nothing
	notify func()

	mu                  sync.Mutex
	returned, abandoned bool
}

func (h *helper) run() {
	h.call.Run(osFS{})

	h.mu.Lock()
	h.returned = true
	abandoned := h.abandoned
	h.mu.Unlock()
	if abandoned {
		h.discardResult()
		return
	}
	h.notify()
	h.kernel.exited.Done()
}

// abandon returns an error if the call has not returned. The kernel then no longer waits for h's goroutine.
func (h *helper) abandon() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.returned {
		h.discardResult()
		return nil
	}
	h.abandoned = true
	h.kernel.exited.Done()
	return fmt.Errorf("loopfs: Close left a goroutine: %v %q has not returned", h.call.Op, h.call.Name)
}

func (h *helper) discardResult() {
	if f := h.call.Opened; f != nil {
		_ = f.Close() // nothing was written to it
	}
}
