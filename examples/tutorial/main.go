// Tickets is a box office that never sells a seat twice.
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

func main() {
	cfg := config{log: slog.Default()}
	flag.StringVar(&cfg.tcpAddr, "tcp", "127.0.0.1:7070", "the address for TCP")
	flag.StringVar(&cfg.httpAddr, "http", "127.0.0.1:8080", "the address for HTTP")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := loop.Run(ctx, func(t *loop.Task) error {
		n := loopnet.New(t.Loop())
		bank, err := n.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		bank.OnAccept(pretendBank)
		cfg.bankAddr = bank.Addr().String()
		return cfg.run(t, n)
	})
	if err != nil && err != context.Canceled { // errors.Is would hide a failure that is joined to it
		log.Fatal(err)
	}
}
