// Echo sends each line back, and hangs up on a client that is silent for a minute.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func main() {
	log.Fatal(loop.Run(context.Background(), func(t *loop.Task) error {
		ln, err := loopnet.New(t.Loop()).Listen("tcp", "127.0.0.1:7000")
		if err != nil {
			return err
		}
		return ln.Serve(t, echo)
	}))
}

func echo(_ *loop.Task, c *loopnet.Conn) error {
	c.SetIdleTimeout(time.Minute)
	lines := bufio.NewScanner(c)
	for lines.Scan() {
		if _, err := fmt.Fprintln(c, lines.Text()); err != nil {
			return err
		}
	}
	return lines.Err()
}
