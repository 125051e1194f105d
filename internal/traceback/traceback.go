// Package traceback reads the runtime's tracebacks. It is the module's one way to
// tell from a stack which loop a goroutine runs, for what a loop cannot be asked:
// Go has no goroutine identity, and a loop that is stuck gives no answer.
package traceback

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A traceback prints each frame's arguments. These are the frames of package loop
// whose arguments are a loop, and a loop and its task.
const (
	driverFrame = "/loop.(*Loop).run("
	taskFrame   = "/loop.taskFrame("
)

// suspendFrame is on the stack of every task that waits.
const suspendFrame = "/loop.(*Task).suspend("

// A Goroutine is the text of one goroutine's traceback.
type Goroutine string

// Own returns the calling goroutine.
func Own() Goroutine { return Goroutine(trace(1<<12, false)) }

// All returns every goroutine, beginning with the caller. It stops the process while it traces them.
func All() (all []Goroutine) {
	for text := range strings.SplitSeq(trace(1<<16+runtime.NumGoroutine()<<11, true), "\n\n") {
		all = append(all, Goroutine(text))
	}
	return all
}

func trace(size int, all bool) string {
	for ; ; size *= 2 {
		buf := make([]byte, size)
		if n := runtime.Stack(buf, all); n < size {
			return strings.TrimSpace(string(buf[:n]))
		}
	}
}

// header returns the first line, such as "goroutine 7 [sleep (durable), synctest bubble 3]:".
func (g Goroutine) header() string {
	header, _, _ := strings.Cut(string(g), "\n")
	return header
}

// ID returns the number that the runtime has given g. It is never zero, and never reused.
func (g Goroutine) ID() uint64 {
	id, _ := strconv.ParseUint(strings.Fields(g.header())[1], 10, 64)
	return id
}

// Suspended reports whether g has handed control to another coroutine.
func (g Goroutine) Suspended() bool { return strings.Contains(g.header(), "[coroutine") }

// IsCoroutine reports whether iter.Pull or iter.Pull2 made g.
func (g Goroutine) IsCoroutine() bool { return strings.Contains(string(g), "\ncreated by iter.Pull") }

// Parked reports whether g is a task that waits, or the coroutine in which one does.
func (g Goroutine) Parked() bool { return g.yielded() && strings.Contains(string(g), suspendFrame) }

// yielded reports whether g is a coroutine that has called its yield function, and not the next function of another.
func (g Goroutine) yielded() bool {
	_, frames, _ := strings.Cut(string(g), "\n")
	top, _, _ := strings.Cut(frames, "\n")
	if strings.HasPrefix(top, "runtime.") { // GOTRACEBACK=system shows the runtime's own frames
		_, top, _ = strings.Cut(frames, "\niter.")
		top, _, _ = strings.Cut(top, "\n")
	}
	return g.Suspended() && strings.Contains(top, "].func1.1(")
}

// Coroutines holds coroutines by the ID of the goroutine that made them.
type Coroutines map[uint64][]Goroutine

// Entered returns the coroutines among all that a goroutine has called and that have not yielded to it.
func Entered(all []Goroutine) Coroutines {
	entered := Coroutines{}
	for _, g := range all {
		_, creator, ok := strings.Cut(string(g), "\ncreated by iter.Pull")
		if ok && (!g.yielded() || g.Parked() && !strings.Contains(string(g), taskFrame)) {
			creator, _, _ = strings.Cut(creator, "\n")
			id, _ := strconv.ParseUint(creator[strings.LastIndexByte(creator, ' ')+1:], 10, 64)
			entered[id] = append(entered[id], g)
		}
	}
	return entered
}

// Follow returns g with the frames of the coroutine that it waits for, if any, on top
// of its own, and with that one's header. A traceback does not say which that is, so
// Follow finds only one that g made.
func (c Coroutines) Follow(g Goroutine) Goroutine {
	if !g.Suspended() || g.yielded() || len(c[g.ID()]) == 0 {
		return g
	}
	inner, _, _ := strings.Cut(string(c.Follow(c[g.ID()][0])), "\ncreated by ")
	return Goroutine(inner) + g[len(g.header()):]
}

// Durable reports whether g is durably blocked in a synctest bubble.
func (g Goroutine) Durable() bool { return strings.Contains(g.header(), "(durable)") }

// Bubble returns the ID of g's synctest bubble, or "".
func (g Goroutine) Bubble() string {
	_, rest, _ := strings.Cut(g.header(), ", synctest bubble ")
	return rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
}

// A Driver says that a goroutine is inside a Run method of a loop, or is one of its tasks.
type Driver struct {
	Loop uintptr // the address of the loop.Loop
	Task uintptr // of the loop.Task; zero inside a Run method
}

// Drives returns the loops that g is running, innermost first. There are several
// if a task or a callback runs a loop of its own.
func (g Goroutine) Drives() (drivers []Driver) {
	for line := range strings.Lines(string(g)) {
		if _, args, ok := strings.Cut(line, driverFrame); ok {
			drivers = append(drivers, Driver{Loop: firstAddress(args)})
		} else if _, args, ok := strings.Cut(line, taskFrame); ok {
			_, second, _ := strings.Cut(args, ", ")
			drivers = append(drivers, Driver{firstAddress(args), firstAddress(second)})
		}
	}
	return drivers
}

// Runs reports whether g is running the loop at the given address, and as which task, if any.
func (g Goroutine) Runs(loop uintptr) (task uintptr, ok bool) {
	for _, d := range g.Drives() {
		if d.Loop == loop {
			return d.Task, true
		}
	}
	return 0, false
}

// Blocks reports whether one of the goroutines with the given IDs cannot go on until g
// does: it is g, or it runs the loop that g is a task of, directly or through further loops.
func (g Goroutine) Blocks(ids ...uint64) bool {
	all := sync.OnceValue(All)
	for !slices.Contains(ids, g.ID()) {
		drivers := g.Drives()
		task := slices.IndexFunc(drivers, func(d Driver) bool { return d.Task != 0 })
		if task < 0 {
			return false
		}
		runner := Driver{Loop: drivers[task].Loop}
		i := slices.IndexFunc(all(), func(other Goroutine) bool { return slices.Contains(other.Drives(), runner) })
		if i < 0 {
			return false
		}
		g = all()[i]
	}
	return true
}

func firstAddress(args string) uintptr {
	address, _ := strconv.ParseUint(args[:max(strings.IndexAny(args, ",)?"), 0)], 0, 64)
	return uintptr(address)
}

// Address returns the address of what p points to, as a traceback shows it.
func Address[T any](p *T) uintptr { return reflect.ValueOf(p).Pointer() }

// Code is the entry point of a function.
type Code uintptr

// CodeOf returns the entry point of fn, a function of any type.
func CodeOf(fn any) Code { return Code(reflect.ValueOf(fn).Pointer()) }

// String returns the function's name and position.
func (c Code) String() string {
	fn := runtime.FuncForPC(uintptr(c))
	file, line := fn.FileLine(uintptr(c))
	return fmt.Sprintf("%s (%s:%d)", fn.Name(), file, line)
}
