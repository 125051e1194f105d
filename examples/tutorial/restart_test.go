package main

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

func askOverTCP(task *loop.Task, n *loopnet.Network) (string, error) {
	c, err := n.Dial(task, "tcp", "server:7070")
	if err != nil {
		return "", err
	}
	defer c.Close()
	fmt.Fprintln(c, "next")
	line, err := bufio.NewReader(c).ReadString('\n')
	return strings.TrimSpace(line), err
}

func TestRestart(t *testing.T) {
	w := loopsim.New(1)
	w.Host("server", config{tcpAddr: ":7070", file: "last-ticket", log: w.Logger("server")}.run)
	err := w.Run(func(task *loop.Task, n *loopnet.Network) error {
		for _, want := range []string{"1", "2", "3"} {
			got, err := askOverTCP(task, n)
			if err != nil {
				return err
			}
			if got != want {
				t.Errorf("got ticket %q, want %q", got, want)
			}
			w.Kill("server")
			w.Restart("server")
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
