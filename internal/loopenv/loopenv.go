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

// Of returns the environment that l runs in.
func Of(l *loop.Loop) env.Environment {
	return loop.Local[env.Host](l, nil).Environment // loop.New has stored it
}
