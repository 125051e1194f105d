package main

import (
	"log/slog"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

type config struct {
	tcpAddr, httpAddr, bankAddr string
	log                         *slog.Logger
}

// run is the whole daemon. It returns when t is cancelled.
func (cfg config) run(t *loop.Task, n *loopnet.Network) error {
	o := newOffice(t.Loop(), cfg.log)
	o.bankAddr = cfg.bankAddr
	if err := o.openSales(t); err != nil {
		return err
	}
	defer func() { o.loop.Report(o.sales.Close(t)) }()
	ln, err := n.Listen("tcp", cfg.tcpAddr)
	if err != nil {
		return err
	}
	ln.OnAccept(o.accept)
	cfg.log.Info("listening", "tcp", ln.Addr())
	web, err := n.Listen("tcp", cfg.httpAddr)
	if err != nil {
		return err
	}
	cfg.log.Info("listening", "http", web.Addr())
	return o.serveHTTP(t, web)
}
