package loopnet

import (
	"fmt"
	"sync"
	"syscall"
)

// maxMessageSize is the largest message that is read on the user's behalf. Only a Unix one
// can be larger, and only if its sender has raised SO_SNDBUF to several times the default.
const maxMessageSize = 1 << 20

var errMessageSize = fmt.Errorf("dropped a message of over %d bytes: %w", maxMessageSize, syscall.EMSGSIZE)

// A messageScratch is space to read a message into. One that fills it has been cut.
type messageScratch [maxMessageSize + 1]byte

// messagePool is scratchPool for messages.
var messagePool = sync.Pool{New: func() any { return new(messageScratch) }}

// fillMessage is fill for a Conn that carries messages.
func (c *Conn) fillMessage() (gotMessage bool) {
	scratch := messagePool.Get().(*messageScratch)
	defer messagePool.Put(scratch)
	n, err := c.readSocket(scratch[:])
	if n > maxMessageSize {
		err = errMessageSize
	}
	if err != nil {
		c.noteReadError(err)
		return false
	}
	c.in = c.buffers().append(c.in, scratch[:n])
	return true
}
