package loopnet

import (
	"crypto/tls"
	"crypto/x509"
	"sync/atomic"

	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/loop"
)

// systemRootsLoaded says that crypto/x509 has read the system's roots, which it does once in a process.
var systemRootsLoaded atomic.Bool

// A tlsSide is the client's or the server's part in a handshake.
type tlsSide uint8

const (
	clientSide tlsSide = iota
	serverSide
)

func (side tlsSide) newEngine(s *session, cfg *tls.Config) *tls.Conn {
	if side == clientSide {
		return tls.Client(s, cfg)
	}
	return tls.Server(s, cfg)
}

func (side tlsSide) mayUseSystemRoots(cfg *tls.Config) bool {
	if side == clientSide {
		return cfg.RootCAs == nil && !cfg.InsecureSkipVerify
	}
	// What GetConfigForClient returns is known only in the middle of the handshake.
	return cfg.GetConfigForClient != nil || cfg.ClientCAs == nil && cfg.ClientAuth >= tls.VerifyClientCertIfGiven
}

// awaitSystemRoots keeps a handshake from reading hundreds of files on the loop. A simulation
// does not wait, since the first run of a seed would then differ from the second.
func (c *Conn) awaitSystemRoots(t *loop.Task, side tlsSide, cfg *tls.Config) error {
	if _, simulated := c.stream.(sock.Replayed); simulated || systemRootsLoaded.Load() || !side.mayUseSystemRoots(cfg) {
		return nil
	}
	if _, err := loop.Local(c.loop(), loadSystemRoots).done.Await(t); err != nil {
		return err
	}
	if c.phase != open {
		return c.closedError()
	}
	return nil
}

// A rootsLoad is one loop's wait for the system's roots.
type rootsLoad struct{ done *loop.Future[struct{}] }

// loadSystemRoots uses a goroutine of its own, so that busy helpers cannot hold up a handshake.
func loadSystemRoots(l *loop.Loop) *rootsLoad {
	done, settle := loop.NewPromise[struct{}](l)
	notify, release := l.Notice(func() { settle(struct{}{}, nil) }), l.Hold("loopnet: reading the system's TLS roots")
	go func() {
		defer release()
		_, _ = x509.SystemCertPool() // the handshake reports a failure
		systemRootsLoaded.Store(true)
		notify()
	}()
	return &rootsLoad{done}
}
