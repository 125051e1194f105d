package loopnet_test

import (
	"context"
	"io"
	"log"
	"os"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// A sendWriter is an io.Writer that never suspends, so it is safe under a mutex.
type sendWriter struct{ conn *loopnet.Conn }

func (w sendWriter) Write(p []byte) (int, error) {
	if err := w.conn.Send(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// A log.Logger holds a mutex while it writes. Tasks can share one if its writer uses Send.
func ExampleConn_Send_sharedLogger() {
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		n := loopnet.New(t.Loop())
		ln, err := n.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		conn, err := n.Dial(t, "tcp", ln.Addr().String())
		if err != nil {
			return err
		}
		logger := log.New(sendWriter{conn}, "", 0)
		t.Loop().Go(func(*loop.Task) error {
			logger.Print("from one task")
			return conn.Close()
		})
		logger.Print("from another")

		collector, err := ln.AcceptConn()
		if err != nil {
			return err
		}
		_, err = io.Copy(os.Stdout, collector)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// from one task
	// from another
}
