package soak_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looppool"
)

const poolSize = 3

// A shard is the state of one of a pool's loops. It has no lock, so the race detector finds a use from another.
type shard struct {
	index  int
	posts  []int // those that no call has collected yet
	chunks int
}

type pool = looppool.Pool[*shard]

func newShard(t *loop.Task, _ *pool, index int) (*shard, error) {
	// A loop opens its poller for its first socket, and that must not look like a leak.
	ln, err := loopnet.New(t.Loop()).Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ln.OnAccept((*loopnet.Conn).Abort)
	return &shard{index: index}, ln.Close()
}

// startPool starts the pool that lasts as long as the loop.
func (s *soak) startPool(t *loop.Task) (err error) {
	started, settle := loop.NewPromise[*pool](s.loop)
	s.loop.Go(func(t *loop.Task) error {
		return looppool.Run(t, poolSize, newShard, func(p *pool) error {
			settle(p, nil)
			return t.Park()
		})
	})
	s.pool, err = started.Await(t)
	return err
}

func (s *soak) serveOnPool(ln *loopnet.Listener, srv server) {
	s.loop.Go(func(t *loop.Task) error {
		return s.pool.Serve(t, ln, func(_ *loop.Task, _ *shard, c *loopnet.Conn) error { return s.echoFromTask(srv, c) })
	})
}

// serveWhileMoving sends connections round the pool in mid-stream, with input unconsumed and output unsent.
func (s *soak) serveWhileMoving(ln *loopnet.Listener, srv server) {
	const counter, chunksPerMove = "connections moved", 5
	var echo func(*shard, *loopnet.Conn, *receiver)
	echo = func(here *shard, c *loopnet.Conn, in *receiver) {
		s.echoFromCallbacks(srv, c, in, func() {
			here.chunks++
			if here.chunks%chunksPerMove != 0 {
				return
			}
			next := (here.index + 1) % poolSize
			err := s.pool.Move(c, next, func(there *shard, c *loopnet.Conn) {
				if there.index != next {
					s.t.Errorf("a connection for loop %d came to loop %d", next, there.index)
				}
				s.counters.observe(counter, 1)
				echo(there, c, in)
			})
			if err == nil {
				s.counters.expect(counter, 1)
			} else if in.orderly() {
				s.fail(err)
			}
		})
	}
	s.pool.OnAccept(ln, func(here *shard, c *loopnet.Conn) { echo(here, c, &receiver{}) })
}

func (s *soak) poolMessages(random *rand.Rand) error {
	return s.onLoop(func(t *loop.Task) error { return s.sendMessages(t, s.pool, random) })
}

// briefPool starts a pool, uses it and closes it.
func (s *soak) briefPool(random *rand.Rand) error {
	return s.onLoop(func(t *loop.Task) error {
		return looppool.Run(t, 1+random.IntN(poolSize), newShard, func(p *pool) error { return s.sendMessages(t, p, random) })
	})
}

// sendMessages posts a burst, and collects it with a call, which must not overtake it.
// Then it makes a call whose timeout races with its result.
func (s *soak) sendMessages(t *loop.Task, p *pool, random *rand.Rand) error {
	const counter = "posts to a pool"
	index, sent := random.IntN(p.Len()), random.Perm(1+random.IntN(100))
	s.counters.expect(counter, len(sent))
	for _, n := range sent {
		if err := p.Post(index, func(sh *shard) { sh.posts = append(sh.posts, n) }); err != nil {
			return err
		}
	}
	got, err := looppool.Call(t, p, index, func(_ *loop.Task, sh *shard) (posts []int, _ error) {
		posts, sh.posts = sh.posts, nil
		return posts, nil
	})
	if err != nil {
		return err
	} else if !slices.Equal(got, sent) {
		return fmt.Errorf("loop %d got the posts %v, want %v", index, got, sent)
	}
	s.counters.observe(counter, len(got))

	takes := upTo(2*time.Millisecond, random)
	err = t.Timeout(upTo(8*time.Millisecond, random), func() error {
		ranOn, err := looppool.Call(t, p, index, func(t *loop.Task, sh *shard) (int, error) { return sh.index, t.Sleep(takes) })
		if err == nil && ranOn != index {
			return fmt.Errorf("a call to loop %d ran on loop %d", index, ranOn)
		}
		return err
	})
	if errors.Is(err, loop.ErrElapsed) {
		return nil
	}
	return err
}
