package loopnet_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func (r *rig) adopt(f *os.File) *loopnet.Conn {
	defer f.Close()
	return testutil.Must(r.net.FileConn(f))
}

func (r *rig) pipe() (reader, writer *loopnet.Conn) {
	readEnd, writeEnd, err := os.Pipe()
	r.check(err)
	return r.adopt(readEnd), r.adopt(writeEnd)
}

func TestPipe(t *testing.T) {
	onKernel(t, tcp, func(r *rig) {
		reader, writer := r.pipe()
		r.send(writer, noise[:1<<20])
		r.check(writer.CloseWrite())
		r.expectAll(reader, noise[:1<<20])

		reader, writer = r.pipe()
		r.check(reader.Close())
		testutil.ErrorIs(t, testutil.Second(io.WriteString(writer, "x")), syscall.EPIPE)
	})
}

func TestAdoptedSockets(t *testing.T) {
	outside := testutil.Must(net.Listen("tcp", "127.0.0.1:0")).(*net.TCPListener)
	client := testutil.Must(net.Dial("tcp", outside.Addr().String())).(*net.TCPConn)
	lnFile, clientFile := testutil.Must(outside.File()), testutil.Must(client.File())
	defer lnFile.Close()
	testutil.Check(t, errors.Join(outside.Close(), client.Close()))
	onKernel(t, tcp, func(r *rig) {
		testutil.Contains(t, testutil.Second(r.net.FileConn(lnFile)), "not connected")
		testutil.Must(r.net.FileListener(lnFile)).OnAccept(echo)
		c := r.adopt(clientFile)
		r.send(c, "adopted")
		r.expect(c, "adopted")
		testutil.Equal(t, c.RemoteAddr().String(), outside.Addr().String())
	})
}

func TestRegularFileIsRefused(t *testing.T) {
	f := testutil.Must(os.Create(filepath.Join(t.TempDir(), "file")))
	defer f.Close()
	onKernel(t, tcp, func(r *rig) {
		testutil.Contains(t, testutil.Second(r.net.FileConn(f)), "not a socket or a pipe")
		testutil.ErrorIs(t, testutil.Second(r.net.FileListener(f)), syscall.ENOTSOCK)
	})
}

func TestOnCloseHookCanStillSend(t *testing.T) {
	for _, order := range []string{"hook dial listen", "hook listen dial", "listen hook dial", "dial hook listen", "dial listen hook", "listen dial hook"} {
		t.Run(order, func(t *testing.T) {
			received := make(chan string, 1)
			address := outsidePeer(t, func(c net.Conn) {
				data, err := io.ReadAll(c)
				received <- fmt.Sprintf("%s, %v", data, err)
			})
			testutil.Check(t, loop.Run(context.Background(), func(task *loop.Task) error {
				n := loopnet.New(task.Loop())
				var c *loopnet.Conn
				for step := range strings.FieldsSeq(order) {
					switch step {
					case "hook":
						task.Loop().OnClose(func() error { return c.Send([]byte("goodbye")) })
					case "dial":
						c = testutil.Must(n.Dial(task, "tcp", address))
					case "listen":
						testutil.Must(n.Listen("tcp", "127.0.0.1:0"))
					}
				}
				return nil
			}))
			testutil.Equal(t, <-received, "goodbye, <nil>")
		})
	}
}
