package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	leaseKey    = "leader"
	leaseTime   = 30 * time.Second
	heartbeat   = 10 * time.Second
	callTimeout = 5 * time.Second
	minBackoff  = time.Second
	maxBackoff  = time.Minute
)

// A worker is a client that competes for the lease, in task style.
type worker struct {
	name     string
	network  *loopnet.Network
	server   string
	timeline timeline

	conn    *loopnet.Conn // nil until needed
	replies *bufio.Reader
	until   time.Time // it may act as the leader before then
}

// acquire tries to take the lease, with exponential backoff, until it has.
func (w *worker) acquire(t *loop.Task) error {
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		asked := t.Loop().Now()
		reply, err := w.call(t, "SET %s %s NX PX %d", leaseKey, w.name, leaseTime.Milliseconds())
		switch {
		case t.IsCancellation(err):
			return err
		case err != nil:
			w.say(t, "cannot reach the server (%v); retries in %v", err, backoff)
		case reply == "+OK":
			w.until = asked.Add(leaseTime)
			w.say(t, "takes the lease, for %v at a time", leaseTime)
			return nil
		default:
			w.say(t, "finds the lease taken; retries in %v", backoff)
		}
		if err := t.Sleep(backoff); err != nil {
			return err
		}
	}
}

// hold renews the lease at each heartbeat, for term or until it is lost.
func (w *worker) hold(t *loop.Task, term time.Duration) error {
	l := t.Loop()
	beats := l.IntervalAt(l.Now().Add(heartbeat), heartbeat)
	for range term / heartbeat {
		asked, err := beats.Tick(t)
		if err != nil {
			return err
		}
		switch reply, err := w.call(t, "PEXPIRE %s %d", leaseKey, leaseTime.Milliseconds()); {
		case t.IsCancellation(err):
			return err
		case err != nil:
			w.say(t, "cannot renew the lease (%v); stands down", err)
			return nil
		case reply != ":1" || !l.Now().Before(w.until):
			w.say(t, "has lost the lease")
			return nil
		}
		w.until = asked.Add(leaseTime) // the server's count began no earlier
	}
	w.say(t, "goes silent after %d heartbeats", term/heartbeat)
	return nil
}

// call sends an inline command whose reply is one line, and returns that. After a
// failure it drops the connection, where a late reply would answer the wrong command.
func (w *worker) call(t *loop.Task, format string, args ...any) (reply string, err error) {
	err = t.Timeout(callTimeout, func() (err error) {
		if w.conn == nil {
			w.conn, err = w.network.Dial(t, "tcp", w.server)
			if err != nil {
				return err
			}
			w.replies = bufio.NewReader(w.conn)
		}
		_, err = fmt.Fprintf(w.conn, format+"\r\n", args...)
		if err != nil {
			return err
		}
		reply, err = w.replies.ReadString('\n')
		return err
	})
	reply = strings.TrimSpace(reply)
	if err == nil && strings.HasPrefix(reply, "-") {
		err = errors.New(reply[1:])
	}
	if err != nil && w.conn != nil {
		w.conn.Abort()
		w.conn = nil
	}
	return reply, err
}

func (w *worker) say(t *loop.Task, format string, args ...any) {
	w.timeline.say(t, w.name, format, args...)
}
