package loop_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

// A plan is a random piece of a task, as code for the loop and as arithmetic that predicts it.
type plan struct {
	run     func(*loop.Task) error
	predict func(start, cancelAt time.Duration) prediction
}

// A prediction is when a plan ends, and how: with nil, context.Canceled or errDiskFull.
type prediction struct {
	at  time.Duration
	err error
}

// randomPlan draws its durations from so many values that none tie.
func randomPlan(rng *rand.Rand, depth int) plan {
	d := time.Duration(1 + rng.Int64N(int64(time.Minute)))
	if depth == 0 {
		return sleepPlan(d, []error{errDiskFull, 7: nil}[rng.IntN(8)])
	}
	first, second := randomPlan(rng, depth-1), randomPlan(rng, rng.IntN(depth))
	switch rng.IntN(6) {
	case 0:
		return shieldPlan(first)
	case 1:
		return timeoutPlan(d, first)
	case 2, 3:
		return groupPlan(first, second)
	default:
		return sequencePlan(first, second)
	}
}

func sleepPlan(d time.Duration, err error) plan {
	return plan{sleepThen(d, err), func(start, cancelAt time.Duration) prediction {
		if cancelAt < start+d {
			return prediction{max(start, cancelAt), context.Canceled}
		}
		return prediction{start + d, err}
	}}
}

func shieldPlan(body plan) plan {
	return plan{
		func(task *loop.Task) error { return task.Shield(func() error { return body.run(task) }) },
		func(start, _ time.Duration) prediction { return body.predict(start, longestDuration) },
	}
}

// timeoutPlan takes ErrElapsed for success.
func timeoutPlan(d time.Duration, body plan) plan {
	return plan{func(task *loop.Task) error {
		if err := task.Timeout(d, func() error { return body.run(task) }); err != loop.ErrElapsed {
			return err
		}
		return nil
	}, func(start, cancelAt time.Duration) prediction {
		end := body.predict(start, min(cancelAt, start+d))
		if end.err == context.Canceled && end.at < cancelAt {
			end.err = nil
		}
		return end
	}}
}

func sequencePlan(first, second plan) plan {
	return plan{func(task *loop.Task) error {
		if err := first.run(task); err != nil {
			return err
		}
		return second.run(task)
	}, func(start, cancelAt time.Duration) prediction {
		end := first.predict(start, cancelAt)
		if end.err != nil {
			return end
		}
		return second.predict(end.at, cancelAt)
	}}
}

func groupPlan(child, body plan) plan {
	return plan{func(task *loop.Task) error {
		return task.Group(func(g *loop.Group) error {
			g.Go(child.run)
			return body.run(task)
		})
	}, func(start, cancelAt time.Duration) prediction {
		a, b, other := child.predict(start, cancelAt), body.predict(start, cancelAt), body
		if b.err == errDiskFull && (a.err != errDiskFull || b.at < a.at) {
			a, other = b, child
		}
		switch end := max(a.at, b.at); {
		case a.err == errDiskFull: // the first failure cancels the other
			return prediction{max(a.at, other.predict(start, min(cancelAt, a.at)).at), errDiskFull}
		case cancelAt <= end:
			return prediction{end, context.Canceled}
		default:
			return prediction{end, nil}
		}
	}}
}

func TestRandomTasksEndAsPredictedWhenTheLoopCloses(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			r := newRig(t, loop.WithClock(loop.NewFakeClock(loop.Autojump())), loop.WithCloseTimeout(longestDuration))
			closeAt := time.Duration(rng.Int64N(int64(2 * time.Minute)))
			last, ended := closeAt, 0
			for range 4 {
				p := randomPlan(rng, 5)
				want := p.predict(0, closeAt)
				last = max(last, want.at)
				r.Go(p.run).OnDone(func(_ struct{}, err error) {
					ended++
					if at := r.Clock().Elapsed(); at != want.at || !errors.Is(err, want.err) {
						t.Errorf("a task ended at %v with %v, want %v and %v", at, err, want.at, want.err)
					}
				})
			}
			r.OnClose(func() error {
				testutil.Equal(t, ended, 4)
				return nil
			})
			r.span(closeAt)
			testutil.Check(t, r.Close())
			r.wantElapsed(last)
		})
	}
}
