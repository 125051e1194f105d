// Counter answers each line with the next number, and never the same one twice, even
// after a loss of power. It keeps a record of each number in the log "count".
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopwal"
)

func main() {
	log.Fatal(loop.Run(context.Background(), func(t *loop.Task) error {
		if _, err := start(t, "127.0.0.1:7070", "count"); err != nil {
			return err
		}
		return t.Park() // the callbacks do the rest
	}))
}

func start(t *loop.Task, address, file string) (*loopnet.Listener, error) {
	count := 0
	wal, err := loopwal.Open(t, file, func([]byte) error { count++; return nil })
	if err != nil {
		return nil, err
	}
	l := t.Loop()
	ln, err := loopnet.New(l).Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	ln.OnAccept(func(c *loopnet.Conn) {
		timeout := c.CallLater(time.Minute, func() { c.Close() })
		c.OnData(func(data []byte) (consumed int) {
			end := bytes.IndexByte(data, '\n')
			if end < 0 {
				return 0 // wait for the rest of the line
			}
			timeout.Reset(time.Minute)
			count++ // no lock: the loop runs one callback at a time
			number := fmt.Appendln(nil, count)
			c.PauseReading()
			wal.Append(number).OnDone(func(_ struct{}, err error) { // once it is on the disk
				if err != nil {
					l.Report(err) // ends the daemon
					return
				}
				_ = c.Send(number) // never waits, and fails only if the client is gone
				c.ResumeReading()
			})
			return end + 1
		})
	})
	return ln, nil
}
