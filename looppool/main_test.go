package looppool_test

import (
	"fmt"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looppool"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// everywhere runs test on real time, and on every kind of virtual time.
func everywhere(t *testing.T, test func(*testing.T, *loop.Task)) {
	t.Run("real", func(t *testing.T) {
		testutil.Check(t, loop.Run(t.Context(), func(task *loop.Task) error {
			test(t, task)
			return nil
		}))
	})
	onVirtualTime(t, test)
}

func onVirtualTime(t *testing.T, test func(*testing.T, *loop.Task)) {
	t.Run("fake", func(t *testing.T) {
		looptest.Run(t, func(task *loop.Task) error {
			test(t, task)
			return nil
		})
	})
	t.Run("bubble", func(t *testing.T) {
		looptest.Bubble(t, func(t *testing.T, task *loop.Task) error {
			test(t, task)
			return nil
		})
	})
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("world", seed), func(t *testing.T) {
			testutil.Check(t, loopsim.New(seed).Run(func(task *loop.Task, _ *loopnet.Network) error {
				test(t, task)
				return nil
			}))
		})
	}
}

// A shard is the state of one loop.
type shard struct {
	index int
	loop  *loop.Loop
	pool  *pool
	log   []int
}

type pool = looppool.Pool[*shard]

func newShard(t *loop.Task, p *pool, index int) (*shard, error) {
	return &shard{index: index, loop: t.Loop(), pool: p}, nil
}

// inPool runs body with n shards, and fails the test if Run fails.
func inPool(t *testing.T, task *loop.Task, n int, body func(*pool), opts ...loop.Option) {
	t.Helper()
	testutil.Check(t, looppool.Run(task, n, newShard, func(p *pool) error {
		body(p)
		return nil
	}, opts...))
}

// do is Call for a function with no result.
func do(t *loop.Task, p *pool, index int, fn func(*loop.Task, *shard) error) error {
	return testutil.Second(looppool.Call(t, p, index, func(t *loop.Task, s *shard) (struct{}, error) { return struct{}{}, fn(t, s) }))
}

func nothing(*loop.Task, *shard) error { return nil }

// forever waits until t is cancelled.
func forever(t *loop.Task) error { return t.Park() }
