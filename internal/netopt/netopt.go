// Package netopt holds the settings that a loopnet.Option changes. The module's
// other packages can name them, and so read options or make ones of their own.
package netopt

import (
	"crypto/tls"
	"math"
	"net"
	"time"

	"github.com/tickloop/tickloop/internal/sock"
)

// Settings are plain data, which may be copied. The loopnet option of the same name describes each.
type Settings struct {
	Socket                     sock.Options
	TLS                        *tls.Config   // nil for plain text
	DialTimeout                time.Duration // zero for none
	HandshakeTimeout           time.Duration
	Linger                     time.Duration
	MaxConns                   int
	FirstBackoff, BackoffLimit time.Duration // of WithBackoff
	HighWater                  int
	SendLimit                  int
	TotalSendLimit             int
	ReceiveLimit               int
	ErrorHandler               func(error) // nil to log

	// ReadError has no option. If it is set, it gets in place of ErrorHandler an error that
	// comes between two of OnData's messages, in its place among them. It must not call the connection.
	ReadError func(net.Conn, error)
}

// New returns the defaults, as changed by opts.
func New[Option ~func(*Settings)](opts []Option) Settings {
	s := Settings{
		HandshakeTimeout: 10 * time.Second,
		Linger:           30 * time.Second,
		MaxConns:         math.MaxInt,
		FirstBackoff:     100 * time.Millisecond,
		BackoffLimit:     30 * time.Second,
		HighWater:        256 << 10,
		SendLimit:        64 << 20,
		ReceiveLimit:     16 << 20,
	}
	for _, opt := range opts {
		opt(&s)
	}
	if s.TotalSendLimit == 0 {
		s.TotalSendLimit = max(1<<30, s.SendLimit)
	}
	return s
}
