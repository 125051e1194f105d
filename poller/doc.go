// Package poller reports which descriptors are ready, with a wait that is finer
// than a millisecond and that any goroutine can end. It is level-triggered, and
// uses epoll on Linux and kqueue on macOS and the BSDs.
//
//	if err := p.Set(int(r.Fd()), poller.Read); err != nil {
//		log.Fatal(err)
//	}
//
//	events, err := p.Wait(200 * time.Microsecond)
//
// Most programs need only its [Interest] constants, for loop.Loop.Watch.
package poller
