package main

import (
	"fmt"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopsync"
)

const (
	lockTime = 30 * time.Second
	maxWait  = 10 * time.Second
	maxLocks = 100_000
	maxName  = 256
)

var (
	errLongName = fmt.Errorf("a name has %d bytes at most", maxName)
	errFull     = fmt.Errorf("%d locks are held, which is the limit", maxLocks)
)

// locks has an event for each lock that is held, which its expiry sets. It belongs to the loop.
type locks map[string]*loopsync.Event

// take waits up to maxWait for a lock, and returns when it will expire.
func (held locks) take(t *loop.Task, name string) (until time.Time, err error) {
	if len(name) > maxName {
		return until, errLongName
	}
	err = t.Timeout(maxWait, func() error {
		for held[name] != nil {
			if err := held[name].Wait(t); err != nil {
				return err
			}
		}
		if len(held) >= maxLocks {
			return errFull
		}
		held[name], until = new(loopsync.Event), t.Loop().Now().Add(lockTime)
		t.Loop().CallAt(until, func() {
			held[name].Set()
			delete(held, name)
		})
		return nil
	})
	return until, err
}
