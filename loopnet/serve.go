package loopnet

import (
	"errors"
	"net"

	"github.com/tickloop/tickloop/loop"
)

// Serve runs handle for each connection, on a task of its own, and closes the
// connection when it returns. A handler's error or panic ends that connection
// alone, and is reported as WithErrorHandler describes. After an error the peer
// gets an EOF. After a panic it gets an error, unless the connection has no TLS and has sent nothing.
//
// When the listener is closed, Serve waits for its handlers and returns nil. When
// t is cancelled, it closes the listener and cancels them first.
func (ln *Listener) Serve(t *loop.Task, handle func(*loop.Task, *Conn) error) error {
	mustHaveFunc("Serve", handle != nil)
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
		if _, panicked := errors.AsType[*loop.PanicError](err); panicked {
			c.notePanic() // again, as another task may have sent something meanwhile
		}
		if err != nil {
			c.reportAndClose("serve", err)
		}
	})
}

// runHandler marks the stream as incomplete unless handle returns.
func (c *Conn) runHandler(t *loop.Task, handle func(*loop.Task, *Conn) error) error {
	returned := false
	c.queues().handler = t
	defer func() {
		c.waits.handler = nil
		if !returned {
			c.notePanic()
		}
	}()
	c.origin.network.host.NoteUserCode(handle)
	err := handle(t, c)
	returned = true
	return err
}

// Drain closes the listener, and waits until the connections that it accepted,
// in either style, have closed and flushed. If t is cancelled first, it closes
// those that are left and returns context.Canceled. Put a Timeout around it.
func (ln *Listener) Drain(t *loop.Task) error {
	ln.Close()
	err := t.CheckpointFor(nil)
	for err == nil && ln.active > 0 {
		err = park(t, &ln.draining)
	}
	if err != nil {
		ln.origin.network.open.eachConn(func(c *Conn) {
			if c.origin == ln.origin {
				c.beginClose(nil)
			}
		})
	}
	return err
}

func (ln *Listener) connEnded() {
	ln.active--
	if ln.active == 0 {
		ln.draining.WakeAll()
	}
}
