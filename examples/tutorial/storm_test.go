package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopstd"
)

func TestStorm(t *testing.T) {
	loopsim.Explore(t, 10, func(t *testing.T, w *loopsim.World) {
		w.Bubble(t, func(t *testing.T) {
			cfg := config{tcpAddr: ":7070", httpAddr: ":8080", file: "last-ticket", log: w.Logger("server")}
			w.Host("server", cfg.run)
			c := &customers{w: w, seen: map[string]bool{}}
			if err := w.Run(c.script); err != nil {
				t.Fatal(err)
			}
		})
	})
}

// customers take tickets, and remember every one that they get.
type customers struct {
	w    *loopsim.World
	seen map[string]bool
}

func (c *customers) script(task *loop.Task, n *loopnet.Network) error {
	return task.Group(func(g *loop.Group) error {
		defer g.Cancel() // the customers never stop by themselves
		g.Go(func(task *loop.Task) error { return c.keepAsking(task, n, askOverTCP) })
		g.Go(func(task *loop.Task) error { return c.keepAsking(task, n, askOverHTTP) })

		if err := c.w.Storm(task, 30*time.Second, loopsim.UsualFaults); err != nil {
			return err
		}
		before := len(c.seen)
		c.w.Sometimes("tickets are handed out during a storm", before > 10)
		if err := task.Sleep(5 * time.Second); err != nil {
			return err
		}
		if len(c.seen) == before {
			return fmt.Errorf("no ticket after the storm, and %d during it", before)
		}
		return nil
	})
}

type askFunc func(*loop.Task, *loopnet.Network) (string, error)

func (c *customers) keepAsking(task *loop.Task, n *loopnet.Network, ask askFunc) error {
	for {
		var ticket string
		err := task.Timeout(time.Second, func() (err error) {
			ticket, err = ask(task, n)
			return err
		})
		if err == nil { // in a storm a request may fail, but an answer must be right
			if c.seen[ticket] {
				return fmt.Errorf("ticket %s was handed out twice", ticket)
			}
			c.seen[ticket] = true
		}
		if err := task.Sleep(500 * time.Millisecond); err != nil {
			return err
		}
	}
}

func askOverHTTP(task *loop.Task, _ *loopnet.Network) (string, error) {
	var body []byte
	err := loopstd.Run(task, func(ctx context.Context, n *loopstd.Net) error {
		client := &http.Client{Transport: &http.Transport{DialContext: n.DialContext}}
		defer client.CloseIdleConnections()
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://server:8080/tickets", nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("status %s", response.Status)
		}
		body, err = io.ReadAll(response.Body)
		return err
	})
	return strings.TrimSpace(string(body)), err
}
