package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// demo runs the server and three clients over loopback TCP, on virtual time.
func demo(out io.Writer) error {
	// With every peer on this loop, it knows when bytes are on their way, and needs no grace.
	clock := loop.NewFakeClock(loop.Autojump(), loop.Grace(0))
	tl, start := timeline{out}, time.Now()
	fmt.Fprint(out, "A lease server and its clients, on real sockets and virtual time.\n\n")
	err := loop.Run(context.Background(), func(t *loop.Task) error { return takeOver(t, tl) }, loop.WithClock(clock))
	if err == nil {
		fmt.Fprintf(out, "\n%v of virtual time took %v of real time.\n", clock.Elapsed(), time.Since(start).Round(time.Millisecond/10))
	}
	return err
}

// takeOver has one client hold the lease and go silent, while another retries until it has it.
func takeOver(t *loop.Task, tl timeline) error {
	n := loopnet.New(t.Loop())
	s, err := listen(n, "127.0.0.1:0")
	if err != nil {
		return err
	}
	addr := s.listener.Addr().String()
	tl.say(t, "server", "listens on %s", addr)
	join := func(name string) *worker { return &worker{name: name, network: n, server: addr, timeline: tl} }
	active, standby, monitor := join("active"), join("standby"), join("monitor")
	if err := active.acquire(t); err != nil {
		return err
	}
	err = t.Group(func(g *loop.Group) error {
		g.Go(func(t *loop.Task) error {
			if err := active.hold(t, 2*time.Minute); err != nil {
				return err
			}
			return watchExpiry(t, monitor)
		})
		if err := standby.acquire(t); err != nil {
			return err
		}
		return standby.hold(t, time.Hour)
	})
	if err != nil {
		return err
	}
	tl.say(t, "server", "drains and stops")
	return s.shutDown(t)
}

// watchExpiry asks how long the lease has left, until it is gone.
func watchExpiry(t *loop.Task, w *worker) error {
	for {
		reply, err := w.call(t, "PTTL %s", leaseKey)
		if err != nil {
			return err
		}
		if reply == ":-2" {
			w.say(t, "sees that the lease has expired")
			return nil
		}
		w.say(t, "sees %s ms left on the lease", strings.TrimPrefix(reply, ":"))
		if err := t.Sleep(leaseTime / 2); err != nil {
			return err
		}
	}
}
