package loop

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
)

// A traceback prints each frame's arguments. A dump looks for these two frames to
// find a loop's goroutines and the task that each runs. That costs nothing at run
// time, and needs no help from a loop that is stuck. KeepAlive makes the compiler
// store the arguments where the traceback reads them.

//go:noinline
func driverFrame(l *Loop, drive func() error) error {
	err := drive()
	runtime.KeepAlive(l)
	return err
}

//go:noinline
func taskFrame(l *Loop, t *Task) {
	t.execute()
	runtime.KeepAlive(l)
	runtime.KeepAlive(t)
}

// loopPackage is this package's path, which also begins those of loopsync, loopnet and the rest.
var loopPackage = reflect.TypeFor[Loop]().PkgPath()

// A goroutine is the traceback of one of a loop's goroutines.
type goroutine struct {
	text   string
	task   string // the address of its Task; empty for the driver
	caller bool   // it asked for the tracebacks
}

// goroutines stops the world for as long as it takes to trace every goroutine of the process.
func (l *Loop) goroutines() (found []goroutine) {
	buf := make([]byte, 1<<16+runtime.NumGoroutine()<<11)
	n := runtime.Stack(buf, true)
	for n == len(buf) {
		buf = make([]byte, 2*len(buf))
		n = runtime.Stack(buf, true)
	}
	driverMark := fmt.Sprintf("\n%s.driverFrame(%p", loopPackage, l)
	taskMark := fmt.Sprintf("\n%s.taskFrame(%p, ", loopPackage, l)
	for i, text := range strings.Split(strings.TrimSpace(string(buf[:n])), "\n\n") {
		if _, rest, ok := strings.Cut(text, taskMark); ok {
			task, _, _ := strings.Cut(rest, ")")
			found = append(found, goroutine{text, task, i == 0})
		} else if strings.Contains(text, driverMark) {
			found = append(found, goroutine{text, "", i == 0})
		}
	}
	return found
}

// suspended reports whether g has handed control to another coroutine.
func (g goroutine) suspended() bool {
	header, _, _ := strings.Cut(g.text, "\n")
	return strings.Contains(header, "[coroutine")
}

// activeStack returns the traceback of the code that is running on the loop.
func (l *Loop) activeStack() []byte {
	var stack []byte
	for _, g := range l.goroutines() {
		if !g.suspended() {
			return []byte(g.text + "\n")
		}
		if g.task == "" {
			stack = []byte(g.text + "\n")
		}
	}
	return stack
}

// waitSite returns, for a suspended task, the call of this module that it waits
// in and the frames that led there.
func (g goroutine) waitSite() (call string, frames []string) {
	lines := strings.Split(g.text, "\n")[1:] // a function and its position for each frame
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

// codeOf returns the entry point of fn, a function of any type.
func codeOf(fn any) uintptr { return reflect.ValueOf(fn).Pointer() }

func describeCode(pc uintptr) string {
	fn := runtime.FuncForPC(pc)
	file, line := fn.FileLine(pc)
	return fmt.Sprintf("%s (%s:%d)", fn.Name(), file, line)
}
