package main

import (
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

// run is the whole daemon. It returns when t is cancelled.
func (cfg config) run(t *loop.Task, n *loopnet.Network) error {
	ln, err := n.Listen("tcp", cfg.tcpAddr)
	if err != nil {
		return err
	}
	cfg.log.Info("listening", "tcp", ln.Addr())
	c, err := openCounter(t, cfg.file, cfg.log)
	if err != nil {
		return err
	}
	return t.Group(func(g *loop.Group) error {
		g.Go(func(t *loop.Task) error { return serveTCP(t, ln, c.take) })
		if cfg.httpAddr != "" {
			g.Go(func(t *loop.Task) error { return serveHTTP(t, cfg.httpAddr, c.take, cfg.log) })
		}
		return nil
	})
}
