package loop_test

import (
	"slices"
	"time"

	"github.com/tickloop/tickloop/loop"
)

// A Countdown is ready once Done has been called often enough.
type Countdown struct {
	left    int
	waiters []loop.Waker
}

func (c *Countdown) Done() {
	c.left--
	if c.Ready() {
		for _, w := range c.waiters {
			w.Wake()
		}
	}
}

func (c *Countdown) Wait(t *loop.Task) error {
	if err := t.CheckpointFor(c); err != nil {
		return err
	}
	for !c.Ready() {
		if err := c.park(t); err != nil {
			return err
		}
	}
	return nil
}

func (c *Countdown) park(t *loop.Task) error {
	w := t.Waker()
	c.Subscribe(w)
	defer c.Unsubscribe(w)
	return t.Park()
}

func (c *Countdown) Ready() bool            { return c.left <= 0 }
func (c *Countdown) Subscribe(w loop.Waker) { c.waiters = append(c.waiters, w) }
func (c *Countdown) Unsubscribe(w loop.Waker) {
	c.waiters = slices.DeleteFunc(c.waiters, func(other loop.Waker) bool { return other == w })
}

// A new kind of wait takes part in timeouts, Select and the budget like those built in.
func ExampleAwaitable() {
	onVirtualTime(func(t *loop.Task) error {
		acks := &Countdown{left: 2}
		t.Loop().CallLater(time.Second, acks.Done)
		t.Loop().CallLater(3*time.Second, acks.Done)

		say(t, t.Timeout(2*time.Second, func() error { return acks.Wait(t) }))
		say(t, acks.Wait(t))
		return nil
	})
	// Output:
	// 2s: deadline has elapsed
	// 3s: <nil>
}
