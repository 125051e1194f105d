package testutil

import (
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// SignalStorm interrupts this process's system calls until stop is called. It
// uses SIGURG, which the Go runtime handles and otherwise ignores.
func SignalStorm(tb testing.TB) (stop func()) {
	quit := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			if err := unix.Kill(unix.Getpid(), unix.SIGURG); err != nil {
				tb.Errorf("sending a signal: %v", err)
			}
			select {
			case <-quit:
				return
			case <-time.After(100 * time.Microsecond):
			}
		}
	})
	return func() {
		close(quit)
		wg.Wait()
	}
}
