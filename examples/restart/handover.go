package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopos"
)

const (
	// successorVariable is set for a process that has been given both of the descriptors below.
	successorVariable = "RESTART_SUCCESSOR"
	socketFD          = 3 // also where systemd puts the first socket
	readyFD           = 4 // a pipe to the predecessor

	startTimeout = 30 * time.Second
)

func isSuccessor() bool { return os.Getenv(successorVariable) != "" }

// listen adopts the socket of a predecessor or of systemd, or else opens one.
func listen(n *loopnet.Network, network, addr string, opts []loopnet.Option) (*loopnet.Listener, error) {
	activated := os.Getenv("LISTEN_PID") == strconv.Itoa(os.Getpid())
	if !activated && !isSuccessor() {
		return n.Listen(network, addr, opts...)
	}
	if count := os.Getenv("LISTEN_FDS"); activated && count != "1" {
		return nil, fmt.Errorf("LISTEN_FDS is %q, but this server takes one socket", count)
	}
	socket := os.NewFile(socketFD, "inherited socket")
	defer socket.Close()
	return n.FileListener(socket, opts...)
}

// reportReady tells the predecessor, if there is one, that it may stop accepting.
func reportReady() {
	if isSuccessor() {
		pipe := os.NewFile(readyFD, "pipe to the predecessor")
		defer pipe.Close()
		_, _ = pipe.WriteString("\n") // it fails only if nobody is left to tell
	}
}

// startSuccessor returns nil once a new process is listening on ln's socket. Until
// ln is drained both accept from it, so there is no moment at which nobody does.
func startSuccessor(t *loop.Task, ln *loopnet.Listener) error {
	socket, err := ln.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	ready, childEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()

	cmd := exec.Command(os.Args[0], os.Args[1:]...) // by name, so that an upgrade takes effect
	cmd.Env = append(os.Environ(), successorVariable+"=1")
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdout, os.Stderr, []*os.File{socket, childEnd}
	successor, err := loopos.Start(t.Loop(), cmd)
	childEnd.Close()
	if err != nil {
		return err
	}
	if err := awaitReady(t, ready); err != nil {
		return errors.Join(err, successor.Stop(t, os.Kill, 0))
	}
	successor.Release()
	return nil
}

func awaitReady(t *loop.Task, pipe *os.File) error {
	c, err := loopnet.New(t.Loop()).FileConn(pipe)
	if err != nil {
		return err
	}
	defer c.Close()
	return t.Timeout(startTimeout, func() error {
		_, err := c.Read(make([]byte, 1))
		if errors.Is(err, io.EOF) {
			return errors.New("the successor ended before it was ready")
		}
		return err
	})
}
