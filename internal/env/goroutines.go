package env

// Goroutines says how goroutine code, such as net/http, must run beside a loop.
type Goroutines struct {
	// Refusal, if it is not nil, says why it cannot run at all.
	Refusal error
	// UseLoopSockets has its traffic pass through the loop's sockets, in place of package net's.
	UseLoopSockets bool
	// HoldClock has it keep the loop's clock from jumping, as it cannot follow that clock.
	HoldClock bool
	// OutliveLoop says that it is no error for it to be running when the loop has closed.
	OutliveLoop bool
	// Down reports whether the loop's host has crashed or been killed, after which
	// every socket fails. Any goroutine may call it.
	Down func() bool
	// Settle lets the goroutines that the loop has woken run until they block, if the
	// order in which things happen must not be left to Go's scheduler.
	Settle func()
	// ReportPanic takes a panic that comes after the loop has closed. Any goroutine may call it.
	ReportPanic func(error)
}

// A Bubble is a testing/synctest bubble that was made for a loop, and is watched from outside.
type Bubble interface {
	// Checkpoint is called in each turn. It never returns if the test has been given up as stalled.
	Checkpoint()
}
