// Tickets hands out numbers, and never the same one twice.
package main

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

type config struct {
	tcpAddr, httpAddr, file string
	log                     *slog.Logger
}

func main() {
	cfg := config{log: slog.Default()}
	flag.StringVar(&cfg.tcpAddr, "tcp", "127.0.0.1:7070", "the address for TCP")
	flag.StringVar(&cfg.httpAddr, "http", "127.0.0.1:8080", "the address for HTTP, or empty for none")
	flag.StringVar(&cfg.file, "file", "last-ticket", "the file that holds the last ticket")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := loop.Run(ctx, func(t *loop.Task) error { return cfg.run(t, loopnet.New(t.Loop())) })
	if err != nil && err != context.Canceled { // errors.Is would hide a failure that is joined to the cancellation
		log.Fatal(err)
	}
}
