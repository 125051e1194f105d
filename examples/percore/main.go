// Percore runs an echo server as one loop for each core, all on one port. The
// loops share nothing: with SO_REUSEPORT, Linux spreads the connections among them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const idleTimeout = time.Minute

func main() {
	addr := flag.String("addr", "127.0.0.1:7000", "where to listen")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	loops, bound, err := open(*addr, runtime.GOMAXPROCS(0))
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("%d loops are listening on %s", len(loops), bound)
	if err := run(ctx, loops); err != nil {
		log.Fatal(err)
	}
}

// open makes count loops that listen on one address, which it returns. A loop that
// is not running belongs to whoever made it, so all this needs no goroutine.
func open(addr string, count int) (loops []*loop.Loop, bound string, err error) {
	for id := range count {
		l, err := loop.New()
		if err != nil {
			return nil, "", errors.Join(err, closeAll(loops))
		}
		loops = append(loops, l)
		ln, err := listen(loopnet.New(l), addr, id)
		if err != nil {
			return nil, "", errors.Join(err, closeAll(loops))
		}
		addr = ln.Addr().String() // if the port was 0, the others take the one it became
	}
	return loops, addr, nil
}

// run gives each loop a goroutine, until ctx ends or one of them fails.
func run(ctx context.Context, loops []*loop.Loop) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var running sync.WaitGroup
	errs := make([]error, len(loops))
	for i, l := range loops {
		running.Go(func() {
			defer cancel()
			if err := l.Run(ctx); err != context.Canceled {
				errs[i] = err
			}
		})
	}
	running.Wait()
	return errors.Join(append(errs, closeAll(loops))...)
}

func closeAll(loops []*loop.Loop) (err error) {
	for _, l := range loops {
		err = errors.Join(err, l.Close())
	}
	return err
}

// listen starts one loop's share of the server, which greets each client and then echoes.
func listen(n *loopnet.Network, addr string, id int) (*loopnet.Listener, error) {
	ln, err := n.Listen("tcp", addr, loopnet.WithReusePort())
	if err != nil {
		return nil, err
	}
	clients := 0 // this loop's own, so it needs no atomic
	ln.OnAccept(func(c *loopnet.Conn) {
		clients++
		c.SetIdleTimeout(idleTimeout)
		_ = c.Send(fmt.Appendf(nil, "loop %d, client %d\n", id, clients)) // a failed Send ends the connection
		c.OnData(func(data []byte) int {
			_ = c.Send(data)
			return len(data)
		})
	})
	return ln, nil
}
