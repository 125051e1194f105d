//go:build !race

package loopnet_test

import (
	"context"
	"io"
	"net"
	"runtime"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestEchoAllocatesNothing(t *testing.T) {
	if testutil.Kernel != runtime.GOOS {
		t.Skip("the stand-in for the kernel allocates")
	}
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		r := newRig(t, task, tcp)
		a, b := r.pair()
		echo(b)
		message := make([]byte, 64)
		testutil.Equal(t, testing.AllocsPerRun(1000, func() {
			testutil.Must(a.Write(message))
			testutil.Must(io.ReadFull(a, message))
		}), 0)
		return nil
	}))
}

func TestADatagramAllocatesOnlyItsAddress(t *testing.T) {
	if testutil.Kernel != "linux" || runtime.GOARCH == "386" || runtime.GOARCH == "s390x" {
		t.Skip("package syscall allocates its own form of each address")
	}
	testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
		r := newRig(t, task, tcp)
		client := testutil.Must(r.net.ListenPacket("udp", "127.0.0.1:0"))
		server := testutil.Must(r.net.ListenPacket("udp", "127.0.0.1:0"))
		server.OnPacket(func(data []byte, from net.Addr) { r.check(server.SendTo(data, from)) })
		message := make([]byte, 64)
		testutil.Equal(t, testing.AllocsPerRun(1000, func() {
			testutil.Must(client.WriteTo(message, server.LocalAddr()))
			_, _, err := client.ReadFrom(message)
			r.check(err)
		}), 2)
		return nil
	}))
}
