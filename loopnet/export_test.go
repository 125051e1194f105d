package loopnet

import (
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// NewOver is New with the sockets that a test has rigged. Later calls of New return the same network.
func NewOver(l *loop.Loop, stack sock.Stack) *Network {
	return loop.Local(l, func(l *loop.Loop) *Network { return newNetwork(l, stack) })
}
