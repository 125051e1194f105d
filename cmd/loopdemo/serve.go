package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/loopsync"
)

// serve runs the server on real time, until SIGINT or SIGTERM.
func serve(out io.Writer, addr string) error {
	return loop.Run(context.Background(), func(t *loop.Task) error {
		var quit loopsync.Event
		loopos.Notify(t.Loop(), func(os.Signal) { quit.Set() }, os.Interrupt, syscall.SIGTERM)
		s, err := listen(loopnet.New(t.Loop()), addr)
		if err != nil {
			return err
		}
		s.store.heap.guardProcess()
		fmt.Fprintln(out, "listening on", s.listener.Addr())
		if err := quit.Wait(t); err != nil {
			return err
		}
		return s.shutDown(t)
	}, loop.WithCloseTimeout(drainTime)) // Close waits for a client that will not stop sending
}
