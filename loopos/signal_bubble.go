package loopos

import (
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/poller"
)

// forwardIntoBubble is forwardSignal for a loop in a testing/synctest bubble. Signals come
// from a goroutine outside it, for which any use of the bubble's channels is a fatal error.
// So they are received outside too, and cross over through a pipe. It calls fn on the loop.
func forwardIntoBubble(l *loop.Loop, sigs []os.Signal, fn func(os.Signal)) (cleanup func()) {
	r, w, err := os.Pipe()
	if err != nil {
		l.Report(fmt.Errorf("loopos: Notify: %w", err))
		return func() {}
	}
	var pending sync.Map // the signals that the pipe has a byte for, so that it never fills
	var cleanups []func()
	outsideBubble(func() {
		for i, sig := range sigs {
			cleanups = append(cleanups, forwardSignal(sig, func() {
				if _, merged := pending.Swap(sig, nil); !merged {
					_, _ = w.Write([]byte{byte(i)}) // it is open, and has room
				}
			}))
		}
	})
	fd := int(r.Fd())
	watch, err := l.Watch(fd, poller.Read, func(poller.Interest) {
		var index [1]byte
		if n, _ := unix.Read(fd, index[:]); n == 1 { // otherwise the next turn tries again
			pending.Delete(sigs[index[0]])
			fn(sigs[index[0]])
		}
	})
	if err != nil {
		l.Report(fmt.Errorf("loopos: Notify: %w", err))
	}
	return func() {
		for _, cleanup := range cleanups {
			cleanup()
		}
		if watch != nil {
			l.Report(watch.Close())
		}
		_, _ = r.Close(), w.Close() // nothing is lost if a pipe's close fails
	}
}

// outsideBubble calls fn on a goroutine that is in no bubble, and waits for it. A goroutine
// inherits its creator's bubble, but package synctest promises that a cleanup runs outside all.
func outsideBubble(fn func()) {
	var done sync.Mutex // a channel or a WaitGroup would belong to the bubble
	done.Lock()
	runtime.AddCleanup(new(*byte), func(struct{}) {
		defer done.Unlock()
		fn()
	}, struct{}{})
	for !done.TryLock() {
		runtime.GC()
	}
}
