package main

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	maxClientConns = 1024 // for each API
	maxLineSize    = jsonGrowth*(maxKeySize+maxValueSize) + 1024
	idleTimeout    = time.Minute
)

// serveClient answers each line of JSON on c with one line, in order.
func (n *node) serveClient(l *loop.Loop, c *loopnet.Conn) {
	c.SetIdleTimeout(idleTimeout)
	replies := json.NewEncoder(c)
	c.OnData(func(data []byte) (consumed int) {
		line, _, complete := bytes.Cut(data, []byte("\n"))
		if !complete {
			return 0
		}
		var req request
		err := json.Unmarshal(line, &req) // here, since data is valid only during this call
		c.PauseReading()
		l.Go(func(t *loop.Task) error {
			defer c.ResumeReading()
			var resp response
			if err != nil {
				resp = failure(codeInvalid, err.Error())
			} else {
				resp = n.do(t, req)
			}
			if replies.Encode(resp) != nil {
				c.Abort()
			}
			return nil
		})
		return len(line) + 1
	})
}
