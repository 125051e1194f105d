// Supervisor keeps a command running, and restarts it with backoff when it exits.
//
//	supervisor COMMAND [ARGUMENT...]
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopos"
)

const (
	minBackoff = time.Second
	maxBackoff = time.Minute
	healthyRun = time.Minute // a child that lasts this long resets the backoff
	stopGrace  = 10 * time.Second
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: supervisor COMMAND [ARGUMENT...]")
		os.Exit(2)
	}
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		return t.Group(func(g *loop.Group) error {
			defer loopos.Notify(t.Loop(), func(os.Signal) { g.Cancel() }, os.Interrupt, syscall.SIGTERM)()
			return supervise(t, os.Args[1:], log.Printf)
		})
	})
	if err != nil {
		log.Fatal(err)
	}
}

// supervise runs argv again and again, until it cannot be started or t is cancelled.
func supervise(t *loop.Task, argv []string, logf func(string, ...any)) error {
	l := t.Loop()
	output := loopos.Lines(l, func(line []byte) { logf("child: %q", line) })
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Stdout, cmd.Stderr = output, output
		child, err := loopos.Start(l, cmd)
		if err != nil {
			return err
		}
		started := l.Now()
		status := child.Wait(t)
		if t.IsCancellation(status) {
			stopped := t.Shield(func() error { return child.Stop(t, syscall.SIGTERM, stopGrace) })
			logf("stopped: %s", describe(stopped))
			return status
		}
		if l.Since(started) >= healthyRun {
			backoff = minBackoff
		}
		logf("%s; restarting in %v", describe(status), backoff)
		if err := t.Sleep(backoff); err != nil {
			return err
		}
	}
}

func describe(status error) string {
	if status == nil {
		return "exit status 0"
	}
	return status.Error()
}
