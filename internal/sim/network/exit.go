package network

// Goroutine code writes to a wrapper, which takes far more than a stream's window and
// so stands for the kernel's send buffer. Those bytes must outlive the process, as the
// kernel's would. So its closing loop hands them over, whatever the window, even after a Kill.

// exitWindow is more than any wrapper holds.
const exitWindow = 1 << 30

// TakeUnsent lets the streams of the stack's goroutine code take all that is still written to them.
func (st *Stack) TakeUnsent() {
	for s := range st.node.streams.All() {
		if s.stack == st && s.hasWrapper() {
			s.window = exitWindow
			s.changed()
		}
	}
}

// hasWrapper reports whether goroutine code has s, whose loop is then sure to close it.
func (s *stream) hasWrapper() bool { return s.forGoroutines && s.established && s.notify != nil }

// muted reports whether the calls on s reach nobody, as its process has gone.
func (s *stream) muted() bool { return s.stack.down && !s.outlivesKill }
