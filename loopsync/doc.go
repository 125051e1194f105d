// Package loopsync lets the tasks of one loop wait for each other: an [Event],
// a [Mutex], a [Semaphore] and a [Chan]. Unlike package sync and Go's channels,
// they suspend only the task, and the loop goes on.
//
//	var loaded loopsync.Event
//	t.Loop().CallLater(3*time.Second, loaded.Set)
//	err := loaded.Wait(t)
//
// All serve first come, first served, and a cancelled wait loses nothing: it either
// succeeds or has no effect. An item on a Chan wakes one of the tasks that select it,
// and the next one if that task leaves it.
//
// They belong to the loop's goroutine. Only [Recv] reaches beyond it.
package loopsync
