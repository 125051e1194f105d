// Package loopenv lets the module's own packages choose and find a loop's
// environment, which package loop does not export.
package loopenv

import (
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/loop"
)

// With returns the option that runs a loop in e, in place of the kernel.
func With(e env.Environment) loop.Option { return with[loop.Option](e) }

// with is generic so that it need not name the unexported type that an option acts on.
func with[Option ~func(*Config), Config any](e env.Environment) Option {
	return func(c *Config) { any(c).(interface{ SetEnvironment(env.Environment) }).SetEnvironment(e) }
}

// WithBubble returns the option for a loop that b was made for. The bubble's clock
// then moves while the loop waits for I/O, unless something holds it.
func WithBubble(b env.Bubble) loop.Option { return withBubble[loop.Option](b) }

func withBubble[Option ~func(*Config), Config any](b env.Bubble) Option {
	return func(c *Config) { any(c).(interface{ SetBubble(env.Bubble) }).SetBubble(b) }
}

// GivesClock reports whether any of opts gives a loop a FakeClock.
func GivesClock[Option ~func(*Config), Config any](opts []Option) bool {
	for _, opt := range opts {
		c := new(Config)
		if opt(c); any(c).(interface{ HasClock() bool }).HasClock() {
			return true
		}
	}
	return false
}

// Of returns the environment that l runs in.
func Of(l *loop.Loop) env.Environment { return HostOf(l).Environment }

// HostOf returns the Host that loop.New has stored in l.
func HostOf(l *loop.Loop) *env.Host { return loop.Local[env.Host](l, nil) }
