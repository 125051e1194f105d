package loopsync

import (
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/loop"
)

// fewReceivers is how many are quicker to ask one by one than the scheduler is.
const fewReceivers = 8

// quietReadings is how many readings in a row must find the caller alone. Two would do,
// but for a caller that moves to another processor between them.
const quietReadings = 3

// readingsPerSleep is about how many receivers can be asked in the time of the shortest sleep.
const readingsPerSleep = 32

// receivers holds the receiver of each channel that a loop's tasks wait on, and keeps
// a fake clock from jumping while a value is on its way from one of them to its task.
type receivers struct {
	loop    *loop.Loop
	inner   env.Loop
	active  container.List[anyReceiver]
	transit atomic.Int64 // the requests that were served, and whose task has not resumed
	samples []metrics.Sample

	release, removeCheck func() // set while there is a receiver
}

// An anyReceiver is a receiver of any type of value.
type anyReceiver interface {
	// catchUp returns once the values that have been sent so far are served.
	catchUp()
}

func newReceivers(l *loop.Loop) *receivers {
	return &receivers{loop: l, inner: *loop.Local[env.Loop](l, nil), samples: []metrics.Sample{
		{Name: "/sched/goroutines/running:goroutines"},
		{Name: "/sched/goroutines/runnable:goroutines"},
	}}
}

func (all *receivers) add(node *container.Node[anyReceiver], rc anyReceiver) {
	if all.active.Len() == 0 {
		all.release, all.removeCheck = all.loop.KeepAlive("loopsync.Recv"), all.loop.AddTransitCheck("loopsync.Recv", all.inTransit)
	}
	all.active.Push(node, rc)
}

func (all *receivers) remove(node *container.Node[anyReceiver]) {
	all.active.Remove(node)
	if all.active.Len() == 0 {
		all.removeCheck()
		all.release()
	}
}

func (all *receivers) inTransit() bool {
	if !all.caughtUp() {
		for rc := range all.active.All() {
			rc.catchUp()
		}
	}
	return all.transit.Load() > 0
}

// caughtUp reports whether the scheduler shows that no receiver has a value to serve. A
// send makes a receiver runnable, so none has if the caller is the only goroutine that
// can run. It waits for that for about as long as asking each receiver would take.
//
// One reading is not enough. The runtime reads its processors one by one, and misses a
// goroutine that one which was waking up steals from the caller's meanwhile. The thief
// cannot go idle during a reading, so the next one finds it running unless it has finished.
func (all *receivers) caughtUp() bool {
	quiet := 0
	for reading := range all.active.Len() - fewReceivers {
		metrics.Read(all.samples)
		switch running, runnable := all.samples[0].Value.Uint64(), all.samples[1].Value.Uint64(); {
		case runnable > 0:
			quiet = 0
			runtime.Gosched()
		case running != 1:
			quiet = 0
			if (reading+1)%readingsPerSleep == 0 { // the other thread may be waiting for this CPU
				realtime.Sleep(time.Microsecond)
			}
		default:
			quiet++
		}
		if quiet == quietReadings {
			return true
		}
	}
	return false
}
