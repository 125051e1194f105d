package main

import (
	"bufio"
	"fmt"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// A takeFunc returns the next ticket.
type takeFunc func(*loop.Task) (int, error)

// serveTCP answers each line with a ticket, until t is cancelled.
func serveTCP(t *loop.Task, ln *loopnet.Listener, take takeFunc) error {
	return ln.Serve(t, func(t *loop.Task, c *loopnet.Conn) error {
		c.SetIdleTimeout(time.Minute)
		for lines := bufio.NewScanner(c); lines.Scan(); {
			ticket, err := take(t)
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintln(c, ticket); err != nil {
				break
			}
		}
		return nil // the client has left, or was idle
	})
}
