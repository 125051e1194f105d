package main

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func TestStorm(t *testing.T) {
	loopsim.Explore(t, 20, func(t *testing.T, w *loopsim.World) {
		cfg := config{tcpAddr: ":7070", httpAddr: ":8080", bankAddr: "bank:9090", log: w.Logger("office")}
		w.Host("office", cfg.run)
		w.Host("bank", func(_ *loop.Task, n *loopnet.Network) error {
			ln, err := n.Listen("tcp", ":9090")
			if err == nil {
				ln.OnAccept(pretendBank)
			}
			return err
		})
		if err := w.Run(func(task *loop.Task, n *loopnet.Network) error { return rush(task, n, w) }); err != nil {
			t.Fatal(err)
		}
	})
}

// rush plays the customers, on a host called "client" that never fails.
func rush(task *loop.Task, n *loopnet.Network, w *loopsim.World) error {
	client := &http.Client{Transport: &loophttp.Transport{Network: n, MaxIdleConnsPerHost: -1}}
	owners := map[int]string{}
	buy := func(seat int, name string) error {
		resp, err := client.Post(fmt.Sprintf("http://office:8080/seats/%d/%s", seat, name), "", nil)
		if err != nil {
			return nil // a request may fail, but an answer must be right
		}
		defer resp.Body.Close()
		if resp.StatusCode == http.StatusOK {
			if owners[seat] != "" {
				return fmt.Errorf("seat %d was sold to %s and to %s", seat, owners[seat], name)
			}
			owners[seat] = name
		}
		return nil
	}

	err := task.Group(func(g *loop.Group) error {
		for i := range 300 {
			g.Go(func(task *loop.Task) error {
				if err := task.Sleep(time.Duration(i) * time.Second); err != nil {
					return err
				}
				return buy(i/20, fmt.Sprint("fan", i))
			})
		}
		return w.Storm(task, 5*time.Minute, loopsim.UsualFaults)
	})
	if err != nil {
		return err
	}
	w.Sometimes("seats are sold in a storm", len(owners) > 10)
	if err := task.Sleep(time.Second); err != nil { // for hosts that have just been restarted
		return err
	}
	if err := buy(99, "latecomer"); err != nil || owners[99] != "" {
		return err
	}
	return fmt.Errorf("no sale after the storm, and %d during it", len(owners))
}
