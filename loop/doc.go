// Package loop is an event loop that runs callbacks and tasks one at a time, on
// real or virtual time. State that only one loop touches needs no locks.
//
//	beats := 0
//	l.CallEvery(time.Millisecond, loop.Skip, func() {
//		beats++
//		fmt.Println("beat", beats)
//		if beats == 3 {
//			l.Stop()
//		}
//	})
//
// [New] makes such a loop, and [Loop.Run] runs it. The function [Run] does both for a main task.
//
// # Turns
//
// A turn polls for I/O, waiting only if nothing is ready, and then runs the I/O
// callbacks, the posted functions, the due timers, the ready queue and last the
// tasks that yielded in the turn before. Each phase handles what was there when
// it began. Nothing on a loop may block: use [Offload] for work that does, and
// [Loop.Post] or [Submit] to reach the loop from other goroutines.
//
// # Tasks
//
// A [Task] is a coroutine. It reads like blocking code, and suspends only in
// calls that wait.
//
// Cancellation is a state of a scope: a task, a [Task.Timeout] or a [Task.Group].
// It stays set, and every wait begun in such a scope returns context.Canceled.
// A wait whose event has happened by the time the task resumes succeeds, even if
// it was cancelled too, so nothing is lost to a tie.
//
// # Fake time
//
// A [FakeClock] with [Autojump] moves straight to the next timer whenever
// everyone is just waiting: nothing is ready, nothing is busy (a helper job, a
// child process, a [Loop.Hold]), and no I/O arrives within the grace period.
// Package looptest sets one up for a test.
//
// # In a synctest bubble
//
// A loop that is made in a testing/synctest bubble with no [WithClock] follows the bubble's clock, and is
// durably blocked while it waits on no descriptor. While it waits on one that clock stands still, so use
// looptest.Bubble for sockets with timeouts. A FakeClock keeps its own time there, and its grace period is
// real time.
package loop
