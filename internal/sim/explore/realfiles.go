package explore

import (
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A fileAuditor finds writes to real files. During Run it limits their size to zero, so
// that the kernel answers any such write with SIGXFSZ. Pipes and terminals are not affected.
type fileAuditor struct {
	unlimited bool // it sets no limit, and only marks the end of Run in the test log
	answer    func(verdict)

	mu      sync.Mutex // guards the rest, and calls of answer
	allowed bool
	usual   *syscall.Rlimit // nil unless the limit is in force
	end     runEnd
	err     error // from setting the limit
}

// watch calls test. When it ends, however that is, any write has been answered.
func (f *fileAuditor) watch(test func()) {
	signals, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(signals, syscall.SIGXFSZ)
	go func() {
		defer close(done)
		if _, wrote := <-signals; wrote {
			markTestLog()
			f.lift(wroteFile) // at once, or a daemon that retries its write would never end
		}
	}()
	defer func() {
		signal.Stop(signals) // it waits for a signal that is on its way
		close(signals)
		<-done
	}()
	test()
}

func (f *fileAuditor) BeginRun() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.allowed || f.unlimited {
		return
	}
	var usual syscall.Rlimit
	f.err = syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual)
	if f.err == nil {
		f.answer(inLimitedRun)
		f.usual = &usual
		f.err = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Max: usual.Max})
	}
}

func (f *fileAuditor) EndRun(err error) {
	f.end = runEnd{true, err}
	f.lift(inProgress)
	if f.unlimited {
		markTestLog()
	}
}

func (f *fileAuditor) AllowRealFiles() { f.lift(inProgress) }

// lift ends the limit for good, and then answers, which writes to a file.
func (f *fileAuditor) lift(v verdict) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.usual != nil {
		_ = syscall.Setrlimit(syscall.RLIMIT_FSIZE, f.usual) // a process may always return to a limit below its hard one
	}
	f.allowed, f.usual = true, nil
	f.answer(v)
}

func (*fileAuditor) Move(time.Duration)        {}
func (*fileAuditor) TLSTime() func() time.Time { return nil }

const testLogMark = "TICKLOOP_AUDIT_MARK"

// markTestLog tells the parent that the files which matter have been opened. Package testing
// logs each variable that is read, and this name is long enough to flush the log's buffer.
func markTestLog() { _ = os.Getenv(testLogMark + strings.Repeat("_", 8<<10)) }
