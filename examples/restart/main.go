// Restart is a server that replaces itself without refusing or dropping a client.
// It answers each line with its process ID and that line.
//
//	restart [-network tcp|unix] [-addr ADDRESS] [-cert FILE -key FILE]
//
// On SIGHUP it starts its executable again, hands over the listening socket, and
// finishes its own connections. If the successor does not start, it goes on serving.
// On SIGINT or SIGTERM it only finishes its connections.
//
// It also takes one socket from systemd's socket activation, in place of -addr. There
// systemd keeps the socket open, so use systemctl restart and not SIGHUP.
package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"flag"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/loopsync"
)

const (
	maxConns    = 1000
	idleTimeout = time.Minute
	drainTime   = 30 * time.Second
)

func main() {
	network := flag.String("network", "tcp", "tcp or unix")
	addr := flag.String("addr", "127.0.0.1:7000", "where to listen, unless a socket is inherited")
	certFile := flag.String("cert", "", "PEM certificate chain, for TLS")
	keyFile := flag.String("key", "", "PEM private key, for TLS")
	flag.Parse()
	opts := []loopnet.Option{loopnet.WithMaxConns(maxConns)}
	if *certFile != "" || *keyFile != "" {
		cert, err := tls.LoadX509KeyPair(*certFile, *keyFile)
		if err != nil {
			log.Fatal(err)
		}
		opts = append(opts, loopnet.WithTLS(&tls.Config{Certificates: []tls.Certificate{cert}}))
	}
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		var restart, quit loopsync.Event
		loopos.Notify(t.Loop(), func(os.Signal) { restart.Set() }, syscall.SIGHUP)
		loopos.Notify(t.Loop(), func(os.Signal) { quit.Set() }, os.Interrupt, syscall.SIGTERM)
		ln, err := listen(loopnet.New(t.Loop()), *network, *addr, opts)
		if err != nil {
			return err
		}
		log.Printf("process %d is listening on %v", os.Getpid(), ln.Addr())
		reportReady()
		return serve(t, ln, &restart, &quit)
	})
	if err != nil {
		log.Fatal(err)
	}
}

// serve accepts until quit is set or a successor has taken over, and then drains.
func serve(t *loop.Task, ln *loopnet.Listener, restart, quit *loopsync.Event) error {
	serving := t.Loop().Go(func(t *loop.Task) error { return ln.Serve(t, answer) })
	defer serving.Cancel()
	for {
		if _, err := t.Select(serving, quit, restart); err != nil {
			return err
		}
		if serving.Ready() || quit.Ready() {
			break
		}
		restart.Clear()
		err := startSuccessor(t, ln)
		if err == nil {
			break
		}
		log.Print("restart failed: ", err)
	}
	if err := t.Timeout(drainTime, func() error { return ln.Drain(t) }); err != nil {
		return fmt.Errorf("draining: %w", err)
	}
	_, err := serving.Await(t)
	return err
}

func answer(_ *loop.Task, c *loopnet.Conn) error {
	c.SetIdleTimeout(idleTimeout)
	lines := bufio.NewScanner(c)
	for lines.Scan() {
		if _, err := fmt.Fprintln(c, os.Getpid(), lines.Text()); err != nil {
			return err
		}
	}
	return lines.Err()
}
