// Counter gives each connection the next number, and never the same one twice, even
// after a loss of power. It keeps the last number in the file "count".
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"strconv"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsync"
)

func main() {
	log.Fatal(loop.Run(context.Background(), func(t *loop.Task) error {
		return serve(t, loopnet.New(t.Loop()), "127.0.0.1:7070")
	}))
}

func serve(t *loop.Task, n *loopnet.Network, address string) error {
	count := 0
	data, err := loopfs.ReadFile(t, "count")
	if err == nil {
		count, err = strconv.Atoi(string(data))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("loading the count: %w", err)
	}
	ln, err := n.Listen("tcp", address)
	if err != nil {
		return err
	}
	var saving loopsync.Mutex
	return ln.Serve(t, func(t *loop.Task, c *loopnet.Conn) error { // a task for each connection
		if err := saving.Lock(t); err != nil {
			return err
		}
		defer saving.Unlock()
		count++
		if err := loopfs.ReplaceFile(t, "count", fmt.Append(nil, count), 0o644); err != nil {
			return err
		}
		return c.Send(fmt.Appendln(nil, count))
	})
}
