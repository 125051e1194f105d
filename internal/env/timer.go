package env

// Timers is the part of a Loop that ties its timers to the life of something else.
type Timers interface {
	// GuardTimer puts timer, a new *loop.Timer, under guard. It is cancelled unless the guard lets it be pending.
	GuardTimer(timer interface{ Cancel() bool }, guard TimerGuard)
}

// A TimerGuard decides whether one timer may be pending.
type TimerGuard interface {
	// Arm is called whenever the timer is set, and reports whether it may be pending.
	Arm() bool
	// Disarm is called when the timer is cancelled.
	Disarm()
}
