package main

import (
	"bufio"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func TestNoNumberRepeats(t *testing.T) {
	loopsim.Explore(t, 20, func(t *testing.T, w *loopsim.World) {
		w.Host("server", func(task *loop.Task, _ *loopnet.Network) error {
			_, err := start(task, ":7070", "count")
			return err
		})
		err := w.Run(func(task *loop.Task, n *loopnet.Network) error {
			task.Loop().Go(func(task *loop.Task) error {
				return w.Storm(task, 30*time.Second, loopsim.UsualFaults)
			})
			for seen := map[string]bool{}; len(seen) < 60; {
				if number, err := ask(task, n); err == nil { // it may fail, but must not repeat
					if seen[number] {
						return fmt.Errorf("got %s twice", number)
					}
					seen[number] = true
				}
				if err := task.Sleep(time.Second / 2); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}

// ask returns the server's next number, or gives up after two seconds.
func ask(task *loop.Task, n *loopnet.Network) (number string, err error) {
	err = task.Timeout(2*time.Second, func() error {
		c, err := n.Dial(task, "tcp", "server:7070")
		if err != nil {
			return err
		}
		defer c.Close()
		fmt.Fprintln(c, "next")
		number, err = bufio.NewReader(c).ReadString('\n')
		return err
	})
	return strings.TrimSpace(number), err
}
