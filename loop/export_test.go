package loop

// Asleep reports whether the loop's goroutine is blocked in its wait.
func (l *Loop) Asleep() bool { return l.asleep.Load() }
