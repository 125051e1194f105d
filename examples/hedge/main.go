// Hedge sends one UDP request to a set of equivalent servers, and prints the first
// reply. A slow server is hedged by asking the next, and a silent one is asked again.
//
//	hedge MESSAGE HOST:PORT...
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	hedgeAfter = 50 * time.Millisecond
	firstWait  = 200 * time.Millisecond // doubles with each try
	tries      = 4
)

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: hedge MESSAGE HOST:PORT...")
		os.Exit(2)
	}
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		reply, err := query(t, loopnet.New(t.Loop()), os.Args[2:], []byte(os.Args[1]))
		if err == nil {
			fmt.Printf("%q\n", reply)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}

// query asks one more server every hedgeAfter, until one has replied or all have failed.
func query(t *loop.Task, n *loopnet.Network, servers []string, request []byte) (reply []byte, err error) {
	var failures []error
	err = t.Group(func(g *loop.Group) error {
		for i, server := range servers {
			g.Go(func(t *loop.Task) error {
				if err := t.Sleep(time.Duration(i) * hedgeAfter); err != nil {
					return err
				}
				if answer, err := ask(t, n, server, request); err != nil {
					failures = append(failures, fmt.Errorf("%s: %w", server, err))
				} else if reply == nil {
					reply = answer
					g.Cancel()
				}
				return nil
			})
		}
		return nil
	})
	if reply != nil {
		return reply, nil
	}
	return nil, cmp.Or(err, errors.Join(failures...))
}

// ask tries one server. All tries share a socket, so a late reply to an earlier one counts.
func ask(t *loop.Task, n *loopnet.Network, server string, request []byte) ([]byte, error) {
	c, err := n.Dial(t, "udp", server)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	reply := make([]byte, 64<<10)
	for try := range tries {
		if _, err := c.Write(request); err != nil {
			return nil, err
		}
		var size int
		err := t.Timeout(firstWait<<try, func() (err error) {
			size, err = c.Read(reply)
			return err
		})
		if !errors.Is(err, loop.ErrElapsed) {
			return reply[:size], err
		}
	}
	return nil, fmt.Errorf("no reply to %d tries: %w", tries, loop.ErrElapsed)
}
