package loop_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/tickloop/tickloop/loop"
)

func ExampleInterval() {
	onVirtualTime(func(t *loop.Task) error {
		beat := t.Loop().Interval(100 * time.Millisecond)
		for n := range 4 {
			if _, err := beat.Tick(t); err != nil {
				return err
			}
			say(t, "beat", n+1)
		}
		return nil
	})
	// Output:
	// 0s: beat 1
	// 100ms: beat 2
	// 200ms: beat 3
	// 300ms: beat 4
}

// A sleep between rounds adds the work to the period. An interval does not.
func ExampleInterval_drift() {
	const work, period = 30 * time.Millisecond, 100 * time.Millisecond
	onVirtualTime(func(t *loop.Task) error {
		var rounds []time.Duration
		for range 4 {
			rounds = append(rounds, t.Loop().Clock().Elapsed())
			if err := errors.Join(t.Sleep(work), t.Sleep(period)); err != nil {
				return err
			}
		}
		fmt.Println("sleeping:", rounds)
		return nil
	})
	onVirtualTime(func(t *loop.Task) error {
		var rounds []time.Duration
		beat := t.Loop().Interval(period)
		for range 4 {
			_, err := beat.Tick(t)
			rounds = append(rounds, t.Loop().Clock().Elapsed())
			if err := errors.Join(err, t.Sleep(work)); err != nil {
				return err
			}
		}
		fmt.Println("ticking: ", rounds)
		return nil
	})
	// Output:
	// sleeping: [0s 130ms 260ms 390ms]
	// ticking:  [0s 100ms 200ms 300ms]
}

// The first round overruns by a period and a half.
func ExampleInterval_SetMissedTickBehavior() {
	for _, missed := range []loop.MissedTickBehavior{loop.Burst, loop.Delay, loop.Skip} {
		onVirtualTime(func(t *loop.Task) error {
			beat := t.Loop().Interval(100 * time.Millisecond)
			beat.SetMissedTickBehavior(missed)
			var rounds []time.Duration
			for _, work := range [6]time.Duration{250 * time.Millisecond} {
				_, err := beat.Tick(t)
				rounds = append(rounds, t.Loop().Clock().Elapsed())
				if err := errors.Join(err, t.Sleep(work)); err != nil {
					return err
				}
			}
			fmt.Println(missed, rounds)
			return nil
		})
	}
	// Output:
	// Burst [0s 250ms 250ms 300ms 400ms 500ms]
	// Delay [0s 250ms 350ms 450ms 550ms 650ms]
	// Skip [0s 250ms 300ms 400ms 500ms 600ms]
}

func ExampleInterval_Reset() {
	onVirtualTime(func(t *loop.Task) error {
		l := t.Loop()
		beat := l.IntervalAt(l.Now().Add(50*time.Millisecond), 100*time.Millisecond)
		l.CallLater(190*time.Millisecond, beat.Reset)
		for range 4 {
			if _, err := beat.Tick(t); err != nil {
				return err
			}
			say(t, "beat")
		}
		return nil
	})
	// Output:
	// 50ms: beat
	// 150ms: beat
	// 290ms: beat
	// 390ms: beat
}

// Whose idleness would move a shared clock? New does not let the question arise.
func ExampleNew_clockInUse() {
	onVirtualTime(func(t *loop.Task) error {
		_, err := loop.New(loop.WithClock(t.Loop().Clock()))
		fmt.Println("refused:", err != nil)
		return nil
	})
	// Output: refused: true
}
