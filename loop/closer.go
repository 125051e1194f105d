package loop

import (
	"slices"
	"time"

	"github.com/tickloop/tickloop/internal/container"
)

// A closeState is a stage in closing a loop. Each is followed only by later ones.
type closeState uint8

const (
	notClosing   closeState = iota
	closeBegun              // callback timers are off, and new tasks start cancelled
	closeExpired            // Close waits no longer, and no new task or job starts
	closeDone
)

// The closer holds the progress of Close, which must survive a Goexit in the user's code.
type closer struct {
	state   closeState
	timeout time.Duration
	hooks   container.List[func() error]
	errs    []error
}

func (c *closer) begun() bool   { return c.state >= closeBegun }
func (c *closer) expired() bool { return c.state >= closeExpired }
func (c *closer) done() bool    { return c.state == closeDone }

// begin returns the close timeout, and whether this is the first call.
func (c *closer) begin() (timeout time.Duration, first bool) {
	first, c.state = !c.begun(), max(c.state, closeBegun)
	return c.timeout, first
}

func (c *closer) expire() { c.state = closeExpired }

// finish returns the errors that were recorded, and more.
func (c *closer) finish(more ...error) error {
	c.state = closeDone
	return join(append(c.errs, more...)...)
}

// record adds to the result of Close.
func (c *closer) record(errs ...error) { c.errs = append(c.errs, errs...) }

func (c *closer) addHook(fn func() error) (remove func()) {
	node := c.hooks.Add(fn)
	return func() { c.hooks.Remove(node) }
}

func (c *closer) hasHooks() bool { return c.hooks.Len() > 0 }

// runHooks passes to call the hooks that are there now, newest first. It skips those that an earlier one removes.
func (c *closer) runHooks(call func(func())) {
	for _, node := range slices.Backward(slices.Collect(c.hooks.Nodes())) {
		if c.hooks.Remove(node) {
			call(func() { c.record(node.Value()) })
		}
	}
}
