package loopnet_test

import (
	"fmt"
	"log"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// A simulated broker accepts connections and never answers.
func ExampleNetwork_Redial() {
	w := loopsim.New(1)
	w.Host("broker", func(_ *loop.Task, n *loopnet.Network) error {
		ln, err := n.Listen("tcp", ":1883")
		if err != nil {
			return err
		}
		ln.OnAccept(func(c *loopnet.Conn) { c.OnData(func(data []byte) int { return len(data) }) })
		return nil
	})
	err := w.Run(func(t *loop.Task, n *loopnet.Network) error {
		stop := n.Redial("tcp", "broker:1883", func(c *loopnet.Conn) {
			c.SetReadIdleTimeout(30 * time.Second)
			c.CallEvery(10*time.Second, loop.Delay, func() { _ = c.Send([]byte("PING\n")) })
			c.OnData(func(data []byte) int { return len(data) })
			c.OnClosing(func(cause error) { fmt.Println("lost the broker:", cause) })
		})
		defer stop()
		return t.Sleep(45 * time.Second)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// lost the broker: read tcp 10.0.0.1:32768->10.0.0.2:1883: idle timeout
	// lost the broker: use of closed network connection
}
