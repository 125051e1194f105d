package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"runtime"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

func TestOneLoopEchoesAndDropsAnIdleClient(t *testing.T) {
	looptest.Run(t, func(task *loop.Task) error {
		n := loopnet.New(task.Loop())
		ln := testutil.Must(listen(n, "127.0.0.1:0", 7))
		c := testutil.Must(n.Dial(task, "tcp", ln.Addr().String()))
		testutil.Check(t, c.Send([]byte("hello")))
		testutil.Equal(t, string(testutil.Must(io.ReadAll(c))), "loop 7, client 1\nhello")
		testutil.Equal(t, task.Loop().Clock().Elapsed(), idleTimeout)
		return nil
	})
}

func TestLoopsShareOnePort(t *testing.T) {
	loops, addr, err := open("127.0.0.1:0", 3)
	testutil.Check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	ran := make(chan error)
	go func() { ran <- run(ctx, loops) }()

	clients := map[int]int{}
	for range 100 {
		var id, count int
		c := testutil.Must(net.Dial("tcp", addr))
		testutil.Must(fmt.Fscanf(c, "loop %d, client %d\n", &id, &count))
		c.Close()
		clients[id]++
		testutil.Equal(t, count, clients[id])
	}
	if runtime.GOOS == "linux" { // the others do not spread the connections
		testutil.Equal(t, len(clients), len(loops))
	}
	cancel()
	testutil.Check(t, <-ran)
}

func TestAddressInUseIsAnError(t *testing.T) {
	taken := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	_, _, err := open(taken.Addr().String(), 2)
	testutil.ErrorIs(t, err, syscall.EADDRINUSE)
}
