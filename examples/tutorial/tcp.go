package main

import (
	"bytes"
	"fmt"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// accept sets up a new connection.
func (o *office) accept(c *loopnet.Conn) {
	idle := c.CallLater(time.Minute, func() {
		sendLine(c, "goodbye")
		c.Close()
	})
	c.OnData(func(data []byte) int {
		line, _, whole := bytes.Cut(data, []byte("\n"))
		if !whole {
			return 0
		}
		idle.Reset(time.Minute)
		o.command(c, string(line))
		return len(line) + 1
	})
}

func (o *office) command(c *loopnet.Conn, line string) {
	var verb, name string
	var seat int
	_, err := fmt.Sscan(line, &verb, &seat, &name)
	switch {
	case err == nil && verb == "hold":
		sendLine(c, outcome(o.hold(seat, name)))
	case err == nil && verb == "buy":
		c.PauseReading()
		o.loop.Go(func(t *loop.Task) error {
			defer c.ResumeReading()
			sendLine(c, outcome(o.buy(t, seat, name)))
			return nil
		})
	default:
		sendLine(c, "usage: hold|buy SEAT NAME")
	}
}

func outcome(err error) string {
	if err != nil {
		return "sorry: " + err.Error()
	}
	return "ok"
}

func sendLine(c *loopnet.Conn, line string) {
	_ = c.Send([]byte(line + "\n")) // it fails only if the connection is over
}
