package main

import (
	"bufio"
	"fmt"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// charge asks the bank at addr to take the price of a seat from name.
func charge(t *loop.Task, addr, name string) error {
	return t.Timeout(30*time.Second, func() error {
		c, err := loopnet.New(t.Loop()).Dial(t, "tcp", addr)
		if err != nil {
			return err
		}
		defer c.Close()
		if _, err := fmt.Fprintf(c, "charge %q\n", name); err != nil {
			return err
		}
		answer, err := bufio.NewReader(c).ReadString('\n')
		if err == nil && answer != "paid\n" {
			return fmt.Errorf("the bank says %q", answer)
		}
		return err
	})
}

// pretendBank stands in for a real one. It takes a moment, and agrees to everything.
func pretendBank(c *loopnet.Conn) {
	c.OnData(func(data []byte) int { return len(data) })
	c.CallLater(300*time.Millisecond, func() { sendLine(c, "paid") })
}
