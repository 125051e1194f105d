// Package looptest runs a test on a loop whose clock jumps ahead whenever
// everyone is just waiting, so that an hour of timeouts need not take an hour:
//
//	looptest.Run(t, func(task *loop.Task) error {
//		return task.Sleep(time.Hour) // returns at once
//	})
//
// While a socket is open, each jump first waits 10 ms of real time for bytes from
// outside. A test whose peers are all on its own loop avoids that with [NoGrace].
// While a helper job or a child process runs, the clock follows real time.
//
// [Bubble] does the same for a loop that shares its time with goroutine code.
//
// A test has stalled when its loop has run for 10 seconds of real time without a
// jump, while something held the clock or the clock stood still. It then fails
// with a dump. The environment variable TICKLOOP_STALL sets another duration,
// such as 1m; 0 turns these checks off, as a debugger needs.
//
// A task that waits for ever beside a ticker neither stalls nor deadlocks. So a test also fails
// with a dump once it has run for that long and has passed two virtual years or 100 million
// jumps, or else shortly before the timeout of go test.
//
// No stall is reported on real time or on a resumed clock. There loop.WithStallHandler finds a callback that
// blocks.
package looptest
