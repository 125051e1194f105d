// Package loopenv finds what a loop runs in.
package loopenv

import (
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// An Environment is what the libraries ask of the place where a loop runs.
type Environment interface {
	env.Process
	SkipsIdleTime() bool
}

type kernel struct {
	env.Process
	loop env.Loop
}

func (k kernel) SkipsIdleTime() bool { return k.loop.SkipsIdleTime() }

type world struct{ kernel }

func (w world) Sockets() sock.Stack { return w.loop.Config().Sockets }

// Of returns the environment that l runs in.
func Of(l *loop.Loop) Environment {
	inner := *loop.Local[env.Loop](l, nil)
	k := kernel{inner.Process(), inner}
	if inner.Config().Sockets != nil {
		return world{k}
	}
	return k
}

// HostOf returns l's Host.
func HostOf(l *loop.Loop) *env.Host { return &env.Host{Loop: *loop.Local[env.Loop](l, nil)} }
