// Raftkv is one node of a replicated key-value store, built on go.etcd.io/raft.
//
// Its peers, its log and its HTTP API all go through the loop, so its tests run the
// whole daemon in a simulated world, under storms of faults. See README.md.
package main

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func main() {
	cfg := config{log: slog.Default()}
	flag.Uint64Var(&cfg.id, "id", 0, "this node's position in -peers, counted from 1")
	peers := flag.String("peers", "", "the Raft `addresses` of all nodes, separated by commas, in the same order on each")
	flag.StringVar(&cfg.dir, "dir", "", "the `directory` for this node's log; its parent must exist")
	flag.StringVar(&cfg.clientAddr, "listen", "", "the `address` for clients that send lines of JSON (default none)")
	flag.StringVar(&cfg.httpAddr, "http", "", "the `address` of the HTTP API (default none)")
	flag.Uint64Var(&cfg.snapshotEvery, "snapshot-every", 1000, "compact the log after this many `entries`, or sooner if they are large")
	flag.Parse()
	cfg.peers = strings.Split(*peers, ",")
	descriptors, err := descriptorLimit()
	if err != nil {
		log.Fatal(err)
	}
	cfg.descriptors = descriptors

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err = loop.Run(ctx, func(t *loop.Task) error {
		return newNode(cfg).serve(t, loopnet.New(t.Loop()))
	})
	if err != nil && err != context.Canceled { // errors.Is would hide a failure that is joined to the cancellation
		log.Fatal(err)
	}
}
