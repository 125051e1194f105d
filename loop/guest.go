package loop

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickloop/tickloop/internal/env"
	"github.com/tickloop/tickloop/internal/realtime"
	"github.com/tickloop/tickloop/internal/traceback"
	"github.com/tickloop/tickloop/poller"
)

// A guest is the environment of a pool's loop on virtual time. Each of its turns is a callback
// of another loop, its host, whose clock, poller and busy registry it borrows. So the host has
// work whenever a guest has, and a timer for each guest's earliest. It therefore jumps, settles
// and finds deadlocks for all of them, by the rules that it has for itself.
type guest struct {
	loop, host *Loop
	peers      *guestList
	simulated  env.SimulatedGuest // nil outside a world
	events     env.Lifecycle

	alarm    Timer // the host's, for the loop's earliest timer
	runnable atomic.Bool
	mustEnd  bool // the next turn begins Close

	closeExpired atomic.Bool
	closeBy      time.Duration // on realtime's clock
	endClose     func()        // stops the close timeout
}

// A guestList holds a host's guests, and gives them their turns.
type guestList struct {
	schedule func() // has the host call takeTurns
	current  *guest // the one whose turn it is
	due      []*guest
	usedTurn uint64 // in a world, the last of the host's turns in which a guest had one

	mu   sync.Mutex // any goroutine may read open, for a dump
	open []*guest   // changed only on the host, which may therefore read it unlocked
}

// newGuest makes l a guest. It runs on the host's goroutine.
func newGuest(l, host *Loop) *guest {
	if host.guests.Load() == nil {
		list := new(guestList)
		list.schedule = host.Notice(func() { list.takeTurns(host.config.Simulation) })
		host.guests.Store(list)
	}
	g := &guest{loop: l, host: host, peers: host.guests.Load()}
	g.alarm = host.taskTimer(g.onAlarm)
	l.busy, l.watcher.lender, l.config.CheckCaller = host.busy, &host.watcher, g.checkCaller
	if sim := l.config.Simulation; sim != nil {
		g.simulated = sim.AddGuest((*moduleView)(l), g.Wake)
		l.config.Sockets = g.simulated.Sockets()
	}
	return g
}

// driver returns the loop whose Run method turns l: its host, or else l itself.
func (l *Loop) driver() *Loop {
	if l.guest != nil {
		return l.guest.host
	}
	return l
}

// turnTakers returns l, and the loops that take turns with it on one goroutine. Any goroutine may call it.
func (l *Loop) turnTakers() []*Loop { return append(l.driver().openGuests(), l.driver()) }

// takesTurnsWith reports whether g runs one of those loops.
func (l *Loop) takesTurnsWith(g traceback.Goroutine) bool {
	return slices.ContainsFunc(l.turnTakers(), func(other *Loop) bool {
		_, runs := g.Runs(traceback.Address(other))
		return runs
	})
}

// openGuests may be called by any goroutine.
func (l *Loop) openGuests() (loops []*Loop) {
	list := l.guests.Load()
	if list == nil {
		return nil
	}
	list.mu.Lock()
	defer list.mu.Unlock()
	for _, g := range list.open {
		loops = append(loops, g.loop)
	}
	return loops
}

// checkCaller refuses the host's tasks and the other guests, which in production are other goroutines.
// The host's callbacks must pass, since they bring the results of a simulated disk.
func (g *guest) checkCaller() bool {
	g.host.mustBeOnLoop()
	return g.peers.current == nil && g.host.tasks.current == nil || g.processIsDown()
}

func (g *guest) processIsDown() bool { return (*moduleView)(g.host).Process().Down() }

func (g *guest) launch(events env.Lifecycle) {
	g.events = events
	g.peers.mu.Lock()
	defer g.peers.mu.Unlock()
	g.peers.open = append(g.peers.open, g)
}

func (g *guest) Shutdown() {
	g.mustEnd = true
	g.Wake()
}

func (g *guest) Join() {
	defer func() {
		if !g.loop.Closed() { // a Goexit in the user's code
			g.Join()
		}
	}()
	g.closeExpired.Store(true)
	for !g.loop.Closed() {
		g.takeTurn()
	}
}

// hurryGuests is for a simulated host whose Close can get no further, since no time passes in it. Its
// tasks may only be waiting for guests, and then need not be unwound. So first the guests must close, and then
// their time is up. It reports whether that has changed anything.
func (l *Loop) hurryGuests() (hurried bool) {
	list := l.guests.Load()
	if list == nil || l.config.Simulation == nil {
		return false
	}
	for _, g := range list.open {
		if !g.mustEnd {
			g.Shutdown()
			hurried = true
		}
	}
	if hurried {
		return true
	}
	for _, g := range list.open {
		if !g.closeExpired.Swap(true) {
			g.Wake()
			hurried = true
		}
	}
	return hurried
}

// takeTurns gives a turn to each guest that has work. In a world their order is seeded.
func (list *guestList) takeTurns(sim env.Simulation) {
	due := append(list.due[:0], list.open...)
	if sim != nil {
		sim.ScheduleRand().Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })
	}
	list.due = due
	finished := false
	defer func() {
		clear(due)
		if !finished { // a Goexit in the user's code
			list.schedule()
		}
	}()
	for _, g := range due {
		switch {
		case !g.runnable.Load():
		case g.claimHostsTurn():
			g.runnable.Swap(false) // unlike a Store, this orders the wake-ups before the turn
			g.takeTurn()
		default:
			list.schedule()
		}
	}
	finished = true
}

// claimHostsTurn reports whether g may take a turn now. A step of a world has room for one guest's, so that the
// invariants see the state after each, and one loop can get ahead of another. A closing host takes no more steps.
func (g *guest) claimHostsTurn() bool {
	if g.simulated == nil || g.host.closer.begun() {
		return true
	}
	turn := (*moduleView)(g.host).Turn()
	free := turn != g.peers.usedTurn
	g.peers.usedTurn = turn
	return free
}

// onAlarm lets the seed of a world decide whether the guest's timers fire before or after the host's tasks of this instant.
func (g *guest) onAlarm() {
	if sim := g.host.config.Simulation; sim != nil && sim.ScheduleRand().IntN(2) == 0 && g.claimHostsTurn() {
		g.takeTurn()
	} else {
		g.Wake()
	}
}

// takeTurn takes one turn of the loop, or one step of its Close.
func (g *guest) takeTurn() {
	l := g.loop
	if l.Closed() {
		return
	}
	outer, again := g.peers.current, true
	g.peers.current = g
	if g.simulated != nil {
		g.simulated.Enter()
		defer g.simulated.Leave()
	}
	defer func() {
		g.peers.current = outer
		if again {
			g.Wake()
		}
	}()
	err := l.run(g, func() (err error) {
		again, err = g.step()
		return err
	})
	switch {
	case l.Closed():
		g.leaveHost()
		g.events.Closed(err)
		return
	case l.closer.begun():
		l.closer.addError(err)
	case err != nil:
		g.mustEnd, again = true, true
		g.events.Failed(err)
	}
	again = again || l.hasWork() || g.simulated != nil && g.simulated.Ready()
	if next := l.timers.next(); next == never {
		g.alarm.Cancel()
	} else if !g.alarm.pending() || g.alarm.key.when != next {
		g.alarm.arm(next)
	}
}

// step reports whether another must follow even if nothing wakes the loop.
func (g *guest) step() (again bool, err error) {
	switch l := g.loop; {
	case l.closer.begun():
		waits := l.closer.waitTurns
		if !l.stepClose() {
			return false, l.finishClose()
		}
		waited := l.closer.waitTurns > waits
		return !waited || l.tasks.count() == 0 && (l.helpers.Len() == 0 || l.closer.hasHooks()), nil
	case l.takeStop():
		return true, ErrStopped
	case g.mustEnd || g.processIsDown():
		g.events.Closing()
		l.beginClose()
		return true, nil
	default:
		l.turn(runMode{until: never, noWait: true})
		return false, nil
	}
}

// leaveHost takes all that a closed guest has left in its host.
func (g *guest) leaveHost() {
	g.alarm.Cancel()
	g.host.busy.removeAllOf(g.loop)
	g.peers.mu.Lock()
	defer g.peers.mu.Unlock()
	g.peers.open = slices.DeleteFunc(g.peers.open, func(other *guest) bool { return other == g })
}

var _ env.Environment = (*guest)(nil)

func (g *guest) SkipsIdleTime() bool          { return g.host.env.SkipsIdleTime() }
func (g *guest) WorkAdded()                   { g.Wake() }
func (*guest) StopRequested()                 {}
func (g *guest) StartJob(run, deliver func()) { g.host.env.StartJob(run, deliver) }
func (g *guest) DropJobs() bool               { return g.host.closer.begun() && g.host.env.DropJobs() }
func (g *guest) EndClose()                    { g.endClose() }

// Wait never sleeps, and gathers nothing: the host has passed on the events.
func (g *guest) Wait(time.Duration) (quiet bool) { return len(g.loop.watcher.events) == 0 }

func (g *guest) Dispatch() {
	if g.simulated != nil {
		g.loop.call(g.simulated.Dispatch)
	}
	g.loop.watcher.dispatch()
}

func (g *guest) Wake() {
	g.runnable.Store(true)
	g.peers.schedule()
}

// BeginClose measures the timeout as the host would, except in a world. There the
// process goes on while a pool closes, so the timeout can be the world's time.
func (g *guest) BeginClose(timeout time.Duration) {
	expire := func() {
		g.closeExpired.Store(true)
		g.Wake()
	}
	g.closeBy = poller.Forever
	if g.simulated != nil {
		timer := g.host.taskTimer(expire)
		timer.arm(g.host.clock.now().add(timeout))
		g.endClose = func() { timer.Cancel() }
		return
	}
	now := realtime.Now()
	g.closeBy = now + min(timeout, poller.Forever-now)
	timer, release := time.AfterFunc(timeout, expire), g.host.KeepAlive("the close timeout of "+g.loop.config.Name)
	g.endClose = func() {
		timer.Stop()
		release()
	}
}

func (g *guest) CloseExpired(int) bool {
	return g.closeExpired.Load() || g.closeBy != poller.Forever && realtime.Now() >= g.closeBy
}

// relay returns the function of the host's Watch that stands for w, which is a guest's.
func (w *Watch) relay() func(poller.Interest) {
	return func(ready poller.Interest) {
		ws := w.watcher
		w.ready, ws.events = ready, append(ws.events, poller.Event{FD: int(w.fd), Ready: ready})
		ws.loop.env.Wake()
	}
}
