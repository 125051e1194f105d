package loop

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/poller"
)

// Where the loop sleeps, which says how to wake it.
const (
	awake int32 = iota
	onChannel
	onPoller
)

// The kernel is the environment of every loop outside a simulation. It sleeps in
// real time, and runs helper jobs on goroutines.
type kernel struct {
	loop   *Loop
	asleep atomic.Int32
	wakeCh chan struct{}

	jobs         sync.WaitGroup
	closeTimer   *time.Timer
	closeExpired atomic.Bool
}

func newKernel(l *Loop) *kernel { return &kernel{loop: l, wakeCh: make(chan struct{}, 1)} }

func (*kernel) Attach(env.Loop)      {}
func (*kernel) Clock() env.Clock     { return nil }
func (*kernel) Rand() *rand.Rand     { return rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())) }
func (*kernel) WorkAdded()           {}
func (*kernel) StopRequested()       {}
func (*kernel) UnhandledPanic(error) {}
func (*kernel) Down() bool           { return false }
func (k *kernel) Dispatch()          { k.loop.watcher.dispatch() }

func (k *kernel) SkipsIdleTime() bool { return k.loop.clock.fake != nil }

func (k *kernel) Wait(d time.Duration) (quiet bool) {
	switch l := k.loop; {
	case d == 0 || l.inbox.wasWoken():
		return l.watcher.poll()
	case d == poller.Forever && !l.watcher.active():
		return k.sleepOnChannel(nil)
	default:
		return k.sleepOnPoller(d)
	}
}

// Both sleeps set asleep before they check the inbox for the last time, so no
// wake-up is missed. One that was meant for an earlier sleep is ignored.

// sleepOnChannel reports whether timeout, which may be nil, came before a wake-up.
func (k *kernel) sleepOnChannel(timeout <-chan time.Time) (timedOut bool) {
	k.loop.watchdog.rest()
	defer k.asleep.Store(awake)
	for k.asleep.Store(onChannel); !k.loop.inbox.wasWoken(); k.asleep.Store(onChannel) {
		select {
		case <-k.wakeCh:
		case <-timeout:
			return true
		}
	}
	return false
}

func (k *kernel) sleepOnPoller(d time.Duration) (quiet bool) {
	l := k.loop
	if !l.watcher.prepareToWait() {
		return false
	}
	l.watchdog.rest()
	defer k.asleep.Store(awake)
	var start time.Duration
	if d != poller.Forever {
		start = realtime.Now()
	}
	for left := d; left > 0; {
		k.asleep.Store(onPoller)
		if l.inbox.wasWoken() || !l.watcher.wait(left) {
			return false
		}
		if d != poller.Forever {
			left = d - (realtime.Now() - start)
		}
	}
	return true
}

func (k *kernel) Wake() {
	switch k.asleep.Swap(awake) {
	case onChannel:
		select {
		case k.wakeCh <- struct{}{}:
		default:
		}
	case onPoller:
		k.loop.watcher.interrupt()
	}
}

func (k *kernel) StartJob(run, deliver func()) {
	k.jobs.Go(func() {
		defer deliver()
		run()
	})
}

func (*kernel) DropJobs() bool { return false }

func (k *kernel) BeginClose(timeout time.Duration) {
	k.closeTimer = time.AfterFunc(timeout, func() {
		k.closeExpired.Store(true)
		k.loop.inbox.wake()
	})
}

func (k *kernel) CloseExpired(int) bool { return k.closeExpired.Load() }

func (k *kernel) EndClose(jobsLeft bool) {
	k.closeTimer.Stop()
	if !jobsLeft {
		k.jobs.Wait() // their goroutines have delivered, and are about to exit
	}
}
