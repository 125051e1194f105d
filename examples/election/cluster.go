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

// storm causes faults for three seconds, and then expects the cluster to agree on a leader.
func (c *cluster) storm(t *loop.Task, _ *loopnet.Network) error {
	w := c.world
	w.SetLatency(time.Millisecond, 60*time.Millisecond)
	w.SetLoss(0.1)
	w.SetDuplication(0.05)
	for range 60 {
		order := w.Rand().Perm(len(members))
		x, y := members[order[0]], members[order[1]]
		switch w.Rand().IntN(6) {
		case 0:
			w.Partition(x, y)
		case 1, 2:
			w.Heal(x, y)
		case 3:
			w.Stall(x, 100*time.Millisecond)
		default:
			w.Restart(x)
		}
		if err := t.Sleep(50 * time.Millisecond); err != nil {
			return err
		}
	}
	return c.checkRecovery(t)
}

// checkRecovery ends the faults, waits, and expects exactly one leader.
func (c *cluster) checkRecovery(t *loop.Task) error {
	c.world.SetLatency(time.Millisecond, 5*time.Millisecond)
	c.world.SetLoss(0)
	for i, name := range members {
		c.world.Heal(name, members[(i+1)%len(members)])
	}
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
