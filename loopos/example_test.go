package loopos_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopos"
	"github.com/tickloop/tickloop/loopsync"
)

// The clock does not jump while a child runs, so the timeout does not fire.
func Example() {
	clock := loop.NewFakeClock(loop.Autojump())
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		cmd := exec.Command("sh", "-c", "echo building; echo done; exit 2")
		cmd.Stdout = loopos.Lines(t.Loop(), func(line []byte) {
			fmt.Printf("child: %s\n", line)
		})
		return t.Timeout(time.Minute, func() error { return loopos.Run(t, cmd) })
	}, loop.WithClock(clock))
	fmt.Println(err)
	// Output:
	// child: building
	// child: done
	// exit status 2
}

// The timeout sends SIGTERM, and the child has ten seconds to act on it.
func ExampleRun_cancel() {
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		cmd := exec.CommandContext(t.Context(), "sleep", "600")
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		cmd.WaitDelay = 10 * time.Second
		err := t.Timeout(10*time.Millisecond, func() error { return loopos.Run(t, cmd) })
		fmt.Println(cmd.ProcessState)
		return err
	})
	fmt.Println(errors.Is(err, loop.ErrElapsed))
	// Output:
	// signal: terminated
	// true
}

// A day passes on virtual time beside a child that does not hold the clock.
func ExampleProcess_Stop() {
	clock := loop.NewFakeClock(loop.Autojump())
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		server, err := loopos.Start(t.Loop(), exec.Command("sleep", "600"))
		if err != nil {
			return err
		}
		server.SetBusy(false)
		if err := t.Sleep(24 * time.Hour); err != nil {
			return err
		}
		return server.Stop(t, syscall.SIGTERM, 10*time.Second)
	}, loop.WithClock(clock))
	fmt.Println(err)
	// Output: signal: terminated
}

func ExampleNotify() {
	err := loop.Run(context.Background(), func(t *loop.Task) error {
		var quit loopsync.Event
		stop := loopos.Notify(t.Loop(), func(sig os.Signal) {
			fmt.Println("signal:", sig)
			quit.Set()
		}, os.Interrupt, syscall.SIGTERM)
		defer stop()

		if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
			return err
		}
		return quit.Wait(t)
	})
	fmt.Println(err)
	// Output:
	// signal: terminated
	// <nil>
}
