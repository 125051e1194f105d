package loop

import (
	"fmt"
	"io"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tickloop/tickloop/internal/traceback"
)

const (
	// dumpTimeout is how long Dump waits for a running loop to answer.
	dumpTimeout = 250 * time.Millisecond
	// dumpedCallbacks is how many timers, queued callbacks and posted functions a dump lists.
	dumpedCallbacks = 10
)

// Dump writes, for people to read, the loop's figures, who holds its clock, and
// what each task waits for and where. Any goroutine may call it. If the loop is
// stuck it says so within a quarter of a second, and shows the code that is running.
//
// It briefly stops the whole process to trace the goroutines, so it is for
// diagnosis and not for polling.
func (l *Loop) Dump(w io.Writer) {
	var b strings.Builder
	all := traceback.All()
	for _, each := range append([]*Loop{l}, l.openGuests()...) {
		each.dump(&b, all)
	}
	_, _ = io.WriteString(w, b.String()) // Dump has nowhere to report a failure
}

func (l *Loop) dump(b *strings.Builder, all []traceback.Goroutine) {
	s := l.Stats()
	if b.Len() > 0 {
		b.WriteByte('\n')
	}
	fmt.Fprintf(b, "%s: %d turns, %d tasks, %d timers, %d watches, %d posted, %d helper jobs\n",
		l.title(), s.Turns, s.Tasks, s.Timers, s.Watches, s.Backlog, s.Jobs)
	if fake := l.clock.fake; fake != nil {
		fmt.Fprintf(b, "fake clock: %v elapsed\n", fake.Elapsed())
	}
	entries, checks := l.busy.snapshot()
	notOwn := func(e *busyEntry) bool { return e.owner != l }
	entries, checks = slices.DeleteFunc(entries, notOwn), slices.DeleteFunc(checks, notOwn)
	for _, c := range entries {
		if c.level == notBusy {
			fmt.Fprintf(b, "may wake the loop: %v\n", c)
		} else {
			fmt.Fprintf(b, "holds the clock: %v\n", c)
		}
	}

	goroutines := l.goroutinesAmong(all)
	inside, answered := l.askLoop(all, checks)
	b.WriteString(inside)
	if !answered {
		for _, c := range checks {
			fmt.Fprintf(b, "may hold the clock: %v\n", c)
		}
	}
	if g, ok := active(goroutines); ok && !answered && g.task == 0 {
		fmt.Fprintf(b, "\nthe loop is in a callback:\n%s\n", g.Goroutine)
	}
	l.describeTasks(b, goroutines)
}

// title names the loop if it is one of a pool.
func (l *Loop) title() string {
	if l.config.Backlog == nil {
		return "loop"
	}
	return "loop " + strconv.Quote(l.config.Name)
}

// askLoop returns the part of a dump that only the loop's goroutine can write.
func (l *Loop) askLoop(all []traceback.Goroutine, checks []*busyEntry) (text string, answered bool) {
	if l.waitsForFirst(all) {
		return l.describeQueues(checks), true
	}
	if l.Stats().Running {
		answer := make(chan string, 1)
		l.inbox.notify(func() { answer <- l.describeQueues(checks) })
		select {
		case text := <-answer:
			return text, true
		case <-time.After(dumpTimeout):
		}
		if l.Stats().Running { // else its Run call ended before it could answer
			return fmt.Sprintf("the loop is stuck: no answer in %v\n", dumpTimeout), false
		}
	}
	return "the loop is not running\n", false
}

func (l *Loop) describeQueues(checks []*busyEntry) string {
	var b strings.Builder
	for _, c := range checks {
		if l.ask(c) {
			fmt.Fprintf(&b, "holds the clock: %v\n", c)
		}
	}
	timers := slices.DeleteFunc(l.timers.inOrder(), (*Timer).wakesTask)
	for _, tm := range timers[:min(len(timers), dumpedCallbacks)] {
		fmt.Fprintf(&b, "timer due in %v: %s\n", tm.key.when.since(l.clock.now()), traceback.CodeOf(tm.fn))
	}
	for i := range min(l.ready.Len(), dumpedCallbacks) {
		if fn := l.ready.At(i).fn; fn != nil {
			fmt.Fprintf(&b, "callback queued: %s\n", traceback.CodeOf(fn))
		}
	}
	for _, fn := range l.inbox.peek(dumpedCallbacks) {
		fmt.Fprintf(&b, "function posted: %s\n", traceback.CodeOf(fn))
	}
	return b.String()
}

func (l *Loop) describeTasks(b *strings.Builder, goroutines []goroutine) {
	names := map[uintptr]string{}
	for t, name := range l.tasks.names.all() {
		names[traceback.Address(t)] = " " + strconv.Quote(name)
	}

	for _, g := range goroutines {
		switch {
		case g.task == 0:
		case g.Parked() || g.sleepsForLoop():
			call, frames := g.waitSite()
			fmt.Fprintf(b, "\ntask%s waits in %s:\n%s\n", names[g.task], call, strings.Join(frames, "\n"))
		default:
			fmt.Fprintf(b, "\ntask%s has the loop:\n%s\n", names[g.task], g.Goroutine)
		}
	}
}

func (l *Loop) deadlockError() error {
	var b strings.Builder
	all := traceback.All()
	l.describeTasks(&b, l.goroutinesAmong(all))
	for _, guest := range l.openGuests() {
		fmt.Fprintf(&b, "\non %s:\n", guest.title())
		guest.describeTasks(&b, guest.goroutinesAmong(all))
	}
	return fmt.Errorf("%w: every task is waiting, and nothing is left to wake one\n%s", ErrDeadlock, b.String())
}

// taskFrame runs t. A traceback prints each frame's arguments, and package traceback looks for this
// frame and Loop.run's to find a loop's goroutines and the task that each runs. That costs nothing at run
// time, and needs no help from a loop that is stuck. KeepAlive makes the compiler
// store the arguments where the traceback reads them.
//
//go:noinline
func taskFrame(l *Loop, t *Task) {
	t.execute()
	runtime.KeepAlive(l)
	runtime.KeepAlive(t)
}

// loopPackage is this package's path, which also begins those of loopsync, loopnet and the rest.
var loopPackage = reflect.TypeFor[Loop]().PkgPath()

// A goroutine is one of a loop's goroutines.
type goroutine struct {
	traceback.Goroutine
	task   uintptr // the address of its Task; zero for the driver
	caller bool    // it asked for the tracebacks
}

// goroutines stops the world for as long as it takes to trace every goroutine of the process.
func (l *Loop) goroutines() []goroutine { return l.goroutinesAmong(traceback.All()) }

func (l *Loop) goroutinesAmong(all []traceback.Goroutine) (found []goroutine) {
	entered, caller := traceback.Entered(all), all[0].ID()
	for _, g := range all {
		if task, ok := g.Runs(traceback.Address(l)); ok {
			g = entered.Follow(g)
			found = append(found, goroutine{g, task, g.ID() == caller})
		}
	}
	return found
}

// active returns the task that has the loop, or else the driver, and whether the loop is running.
func active(goroutines []goroutine) (found goroutine, ok bool) {
	for _, g := range goroutines {
		if g.task == 0 {
			found, ok = g, true
		} else if !g.Parked() {
			return g, true
		}
	}
	return found, ok
}

// waitsForCaller reports whether the loop cannot go on until the caller does.
func (l *Loop) waitsForCaller() bool { return l.waitsForFirst(traceback.All()) }

// waitsForFirst is waitsForCaller for the tracebacks that the caller has taken.
func (l *Loop) waitsForFirst(all []traceback.Goroutine) bool {
	return slices.ContainsFunc(l.turnTakers(), func(other *Loop) bool {
		return slices.ContainsFunc(other.goroutinesAmong(all), func(g goroutine) bool { return g.caller })
	})
}

// activeStack returns the traceback of the code that is running on the loop.
func (l *Loop) activeStack() []byte {
	if g, ok := active(l.goroutines()); ok {
		return []byte(g.Goroutine + "\n")
	}
	return nil
}

// waitSite returns, for a suspended task, the call of this module that it waits
// in and the frames that led there.
func (g goroutine) waitSite() (call string, frames []string) {
	lines := strings.Split(string(g.Goroutine), "\n")[1:] // a function and its position for each frame
	for ; len(lines) >= 2 && !isTaskEntry(lines[0]); lines = lines[2:] {
		if isLibraryFrame(lines[0], lines[1]) {
			call = functionOf(lines[0])
		} else if call != "" {
			break
		}
	}
	for _, line := range lines {
		if isTaskEntry(line) {
			break
		}
		frames = append(frames, line)
	}
	return call, frames
}

// sleepsForLoop reports whether g is a task that sleeps in the loop's place. Only loopsync.Recv does.
func (g goroutine) sleepsForLoop() bool {
	header, _, _ := strings.Cut(string(g.Goroutine), "\n")
	call, _ := g.waitSite()
	return strings.Contains(header, "[select") && strings.HasPrefix(call, "loopsync.Recv[")
}

func functionOf(frame string) string {
	name := frame[:max(strings.LastIndexByte(frame, '('), 0)]
	return name[strings.LastIndexByte(name, '/')+1:]
}

func isLibraryFrame(frame, position string) bool {
	return strings.HasPrefix(frame, loopPackage) && !strings.Contains(position, "_test.go:")
}

// isTaskEntry reports whether frame is the run method of a taskBody.
func isTaskEntry(frame string) bool {
	return strings.HasPrefix(frame, loopPackage+".(*") && strings.HasSuffix(functionOf(frame), ").run")
}
