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
	last := 0
	return serveTCP(t, ln, func(*loop.Task) (int, error) {
		last++
		return last, nil
	})
}
