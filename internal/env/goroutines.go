package env

// A GoroutineHost is what goroutine code, such as net/http, needs from the place
// where its loop runs. An Environment that is not the kernel implements it. The
// kernel's is in package loopstd.
type GoroutineHost interface {
	// Admit is called before a goroutine starts, and fails if none can run here.
	// The caller calls release when the loop no longer waits for the goroutine.
	Admit() (release func(), err error)
	// UsesLoopSockets reports whether goroutines' traffic must pass through the
	// loop's sockets, in place of package net's.
	UsesLoopSockets() bool
	// Settle lets the goroutines that the loop has woken run until they block, if the
	// order in which things happen must not be left to Go's scheduler.
	Settle()
	// ReportLeft takes the error that names a goroutine for which a closing loop has stopped waiting.
	ReportLeft(error)
	// ReportLatePanic takes the panic of such a goroutine. Any goroutine may call it.
	ReportLatePanic(error)
}

// A Bubble is a testing/synctest bubble that was made for a loop, and is watched from outside.
type Bubble interface {
	// Checkpoint is called in each turn. It never returns if the test has been given up as stalled.
	Checkpoint()
}
