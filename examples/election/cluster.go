package main

import (
	"fmt"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

var members = []string{"a", "b", "c"}

// A cluster is the members in a world, and what an observer has seen of them.
type cluster struct {
	world     *loopsim.World
	nodes     []*node // each member's latest
	elections []election
}

type election struct {
	at     time.Duration
	term   uint64
	winner string
}

func newCluster(w *loopsim.World, save func(*loop.Task, ballot) error) *cluster {
	c := &cluster{world: w, nodes: make([]*node, len(members))}
	for i, name := range members {
		w.Host(name, func(t *loop.Task, n *loopnet.Network) error {
			c.nodes[i] = &node{self: i + 1, members: members, save: save, elected: func(term uint64) {
				w.Logger(name).Info("elected", "term", term)
				c.elections = append(c.elections, election{t.Loop().Clock().Elapsed(), term, name})
			}}
			return c.nodes[i].run(t, n)
		})
	}
	w.Invariant(c.oneLeaderPerTerm)
	return c
}

// oneLeaderPerTerm looks only at the latest election, because it runs after every step
// and a step has at most one.
func (c *cluster) oneLeaderPerTerm() error {
	for _, e := range c.elections {
		if last := c.elections[len(c.elections)-1]; e.term == last.term && e.winner != last.winner {
			return fmt.Errorf("term %d has two leaders, %s and %s", e.term, e.winner, last.winner)
		}
	}
	return nil
}

// storm causes faults for six seconds, and then expects the cluster to agree on a leader.
func (c *cluster) storm(t *loop.Task, _ *loopnet.Network) error {
	c.world.SetLatency(time.Millisecond, 20*time.Millisecond) // slow enough for elections to overlap
	if err := c.world.Storm(t, 6*time.Second, loopsim.UsualFaults); err != nil {
		return err
	}
	c.world.Sometimes("a storm causes a second election", len(c.elections) > 1)
	c.world.SetLatency(time.Millisecond, 5*time.Millisecond)
	if err := t.Sleep(2 * time.Second); err != nil {
		return err
	}
	leaders := 0
	for _, nd := range c.nodes {
		if nd.leader {
			leaders++
		}
	}
	if leaders != 1 {
		return fmt.Errorf("%d leaders after the storm, want one", leaders)
	}
	return nil
}
