package loopnet

import (
	"errors"
	"io"
	"net"

	"github.com/tickloop/tickloop/internal/misuse"
	"github.com/tickloop/tickloop/loop"
)

// Serve runs handle for each connection, on a task of its own, and closes the
// connection when it returns. A handler's error or panic ends that connection
// alone, and is reported as WithErrorHandler describes.
//
// After either, the peer gets what was sent and then an error, even if the handler has deferred Close.
// It gets an EOF if the error is io.EOF itself or the handler's own cancellation, if the handler has
// called CloseWrite, or if the connection has no TLS and has sent nothing.
//
// When the listener is closed, Serve waits for its handlers and returns nil. When
// t is cancelled, it closes the listener and cancels them first.
func (ln *Listener) Serve(t *loop.Task, handle func(*loop.Task, *Conn) error) error {
	ln.origin.network.inner.MustBeOnLoop()
	misuse.MustHaveFunc("loopnet: Serve", handle != nil)
	return t.Group(func(g *loop.Group) error {
		defer ln.Close()
		for {
			c, err := ln.AcceptConn()
			if errors.Is(err, net.ErrClosed) {
				return nil
			} else if err != nil {
				return err
			}
			c.serveIn(g, handle)
		}
	})
}

func (c *Conn) serveIn(g *loop.Group, handle func(*loop.Task, *Conn) error) {
	c.claimInput()
	loop.SpawnIn(g, func(t *loop.Task) (none struct{}, err error) {
		err = c.runHandler(t, handle)
		if err == nil || t.IsCancellation(err) {
			c.beginClose(nil)
			return none, nil
		}
		return none, err
	}).OnDone(func(_ struct{}, err error) {
		if err != nil && err != io.EOF {
			c.noteFailure() // again, as another task may have sent something meanwhile
		}
		if err != nil {
			c.reportAndClose("serve", err)
		}
	})
}

// runHandler marks the stream as incomplete if handle fails. A Close that it has deferred has yet to end the stream.
func (c *Conn) runHandler(t *loop.Task, handle func(*loop.Task, *Conn) error) error {
	failed := true
	c.ensureWaits().handler = t
	defer func() {
		c.waits.handler = nil
		if failed {
			c.noteFailure()
		}
	}()
	c.origin.network.inner.NoteUserCode(handle)
	err := handle(t, c)
	failed = err != nil && err != io.EOF && !t.IsCancellation(err)
	return err
}
