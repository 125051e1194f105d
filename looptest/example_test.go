package looptest_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/looptest"
)

// t stands in for the parameter of a test function.
var t = new(exampleTest)

func Example() {
	start := time.Now()
	looptest.Run(t, func(task *loop.Task) error {
		return task.Sleep(time.Hour) // returns at once
	})
	fmt.Println(time.Since(start) < time.Minute)
	// Output: true
}

// With no socket open, the clock jumps straight to each retry.
func ExampleRun() {
	looptest.Run(t, func(task *loop.Task) error {
		for delay := 10 * time.Minute; delay < time.Hour; delay *= 2 {
			if err := task.Sleep(delay); err != nil {
				return err
			}
			fmt.Println("retry at", task.Loop().Clock().Elapsed())
		}
		return nil
	})
	// Output:
	// retry at 10m0s
	// retry at 30m0s
	// retry at 1h10m0s
}

// A test of callbacks drives the loop itself.
func ExampleNew() {
	defer func() { t.end() }() // a real test does this by itself
	l := looptest.New(t)
	expired := false
	l.CallLater(time.Minute, func() { expired = true })
	for range 2 {
		if err := l.RunFor(30 * time.Second); err != nil {
			t.Fatalf("RunFor: %v", err)
		}
		fmt.Println(l.Clock().Elapsed(), expired)
	}
	// Output:
	// 30s false
	// 1m0s true
}

// An exampleTest is as much of a testing.TB as the examples need.
type exampleTest struct {
	testing.TB
	end func()
}

func (*exampleTest) Helper()                           {}
func (*exampleTest) Context() context.Context          { return context.Background() }
func (*exampleTest) Errorf(format string, args ...any) { log.Fatalf(format, args...) }
func (*exampleTest) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
func (e *exampleTest) Cleanup(fn func())               { e.end = fn }
