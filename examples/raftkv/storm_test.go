package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

var (
	seeds  = flag.Int("seeds", 100, "how many seeds each storm test runs")
	survey = flag.Bool("survey", false, "go on after a seed fails, and do not shrink it")
)

const (
	clusterSize    = 3
	writerCount    = 3
	attemptTimeout = 100 * time.Millisecond
	stormCount     = 2
	stormLength    = 4 * time.Second
	recoveryTime   = 30 * time.Second // after a storm, until every node must have served requests
)

var hosts = []string{"n1", "n2", "n3"}

func TestStorm(t *testing.T) { explore(t, loopsim.UsualFaults) }

func TestStormWithClockDrift(t *testing.T) {
	explore(t, loopsim.UsualFaults|loopsim.ClockDrift)
}

func explore(t *testing.T, faults loopsim.Faults) {
	test := func(t *testing.T, w *loopsim.World) {
		seedCryptoRand(t, w)
		c := newCluster(w, "")
		testutil.Check(t, w.Run(func(t *loop.Task, network *loopnet.Network) error {
			return c.runStorms(t, faults, func() transport { return lineTransport(network, addresses(":6000")) })
		}))
		testutil.Check(t, c.history.check())
	}
	if !*survey {
		loopsim.Explore(t, *seeds, test)
		return
	}
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, loopsim.New(seed)) })
	}
}

// seedCryptoRand lets a run replay, although Raft draws its election timeouts from crypto/rand.
func seedCryptoRand(t *testing.T, w *loopsim.World) {
	cryptotest.SetGlobalRandom(t, w.Rand().Uint64())
}

func addresses(port string) (addrs []string) {
	for _, host := range hosts {
		addrs = append(addrs, host+port)
	}
	return addrs
}

// A cluster is the daemon on the hosts of a world.
type cluster struct {
	world   *loopsim.World
	nodes   [clusterSize]*node // each host's latest process
	leaders nodeByTerm
	votes   [clusterSize]nodeByTerm
	history history
}

func newCluster(w *loopsim.World, httpAddr string) *cluster {
	c := &cluster{world: w, leaders: nodeByTerm{}}
	for i, host := range hosts {
		cfg := config{
			id: uint64(i + 1), peers: addresses(":7000"), dir: "data", clientAddr: ":6000", httpAddr: httpAddr,
			snapshotEvery: 30, log: w.Logger(host),
		}
		c.nodes[i], c.votes[i] = newNode(cfg), nodeByTerm{}
		w.Host(host, func(t *loop.Task, network *loopnet.Network) error {
			c.nodes[i] = newNode(cfg)
			return c.nodes[i].serve(t, network)
		})
	}
	w.Invariant(c.checkElections)
	return c
}

// checkElections fails if a term has two leaders, or a node votes twice in one.
func (c *cluster) checkElections() error {
	for i, n := range c.nodes {
		term := n.status.Term
		if n.status.Leader == n.id && !c.leaders.claim(term, n.id) {
			return fmt.Errorf("nodes %d and %d have both led term %d", c.leaders[term], n.id, term)
		}
		if vote := n.status.Vote; vote != 0 && !c.votes[i].claim(term, vote) {
			return fmt.Errorf("node %d has voted for both %d and %d in term %d", n.id, c.votes[i][term], vote, term)
		}
	}
	return nil
}

// nodeByTerm holds one node's ID for each term.
type nodeByTerm map[uint64]uint64

// claim gives term to the node unless another has it, and reports whether the node has it now.
func (m nodeByTerm) claim(term, id uint64) bool {
	if m[term] == 0 {
		m[term] = id
	}
	return m[term] == id
}

// runStorms keeps clients busy through some storms, and checks after each that the cluster serves again.
func (c *cluster) runStorms(t *loop.Task, faults loopsim.Faults, connect func() transport) error {
	w := c.world
	clients := make([]*client, writerCount+clusterSize)
	for i := range clients {
		clients[i] = &client{send: connect(), timeout: attemptTimeout, history: &c.history, rand: rand.New(rand.NewPCG(w.Rand().Uint64(), 0))}
	}
	for node, reader := range clients[writerCount:] {
		reader.node, reader.pinned = node, true
	}
	for range stormCount {
		over := false
		err := t.Timeout(stormLength+recoveryTime, func() error {
			err := t.Group(func(g *loop.Group) error {
				for _, client := range clients {
					g.Go(func(t *loop.Task) error { return client.work(t, func() bool { return over }) })
				}
				defer func() { over = true }()
				return w.Storm(t, stormLength, faults, append(hosts, "client")...)
			})
			if err != nil {
				return err
			}
			return clients[0].visitAll(t)
		})
		if errors.Is(err, loop.ErrElapsed) {
			return fmt.Errorf("the cluster was not serving %v after a storm", recoveryTime)
		} else if err != nil {
			return err
		}
	}
	w.Sometimes("the leader changes", len(c.leaders) > 1)
	w.Sometimes("a write is sent twice", clients[0].resent)
	return nil
}
