package loopnet_test

import (
	"runtime"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

func TestControlThatDoesNotReturnLeaksNoDescriptor(t *testing.T) {
	calls := map[string]func(*loop.Task, loopnet.Option) error{
		"Dial": func(task *loop.Task, control loopnet.Option) error {
			n := loopnet.New(task.Loop())
			ln := testutil.Must(n.Listen("tcp", "127.0.0.1:0"))
			return testutil.Second(n.Dial(task, "tcp", ln.Addr().String(), control))
		},
		"Listen": func(task *loop.Task, control loopnet.Option) error {
			return testutil.Second(loopnet.New(task.Loop()).Listen("tcp", "127.0.0.1:0", control))
		},
		"ListenPacket": func(task *loop.Task, control loopnet.Option) error {
			return testutil.Second(loopnet.New(task.Loop()).ListenPacket("udp", "127.0.0.1:0", control))
		},
	}
	for name, call := range calls {
		for how, leave := range map[string]func(){"panic": func() { panic("in Control") }, "Goexit": runtime.Goexit} {
			t.Run(name+"/"+how, func(t *testing.T) {
				before, done := testutil.OpenDescriptors(), make(chan struct{})
				go func() { // a Goexit in a task ends the loop's goroutine
					defer close(done)
					err := loop.Run(t.Context(), func(task *loop.Task) error {
						return call(task, loopnet.WithControl(func(string, string, syscall.RawConn) error {
							leave()
							return nil
						}))
					})
					testutil.Contains(t, err, map[string]string{"panic": "in Control", "Goexit": "Goexit"}[how])
				}()
				<-done
				testutil.Equal(t, testutil.OpenDescriptors(), before)
			})
		}
	}
}
