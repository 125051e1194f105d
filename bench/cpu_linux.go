package main

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// A core is one of the processors that this process may use.
type core int

const (
	clientCore core = iota // the first
	serverCore             // the last, as the first two may be threads of one physical core
)

// do runs fn on a thread that is pinned to the core.
func (c core) do(fn func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed, pinned unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return os.NewSyscallError("sched_getaffinity", err)
	}
	var cpus []int
	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	if len(cpus) < 2 {
		return skipped("it needs two cores")
	}
	if c == clientCore {
		pinned.Set(cpus[0])
	} else {
		pinned.Set(cpus[len(cpus)-1])
	}
	if err := unix.SchedSetaffinity(0, &pinned); err != nil {
		return os.NewSyscallError("sched_setaffinity", err)
	}
	return errors.Join(fn(), os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinity(0, &allowed)))
}

// start starts a process, all of whose threads inherit the pinning.
func (c core) start(cmd *exec.Cmd) error { return c.do(cmd.Start) }

// cpuUsedBy returns the user and system time that p uses while fn runs.
func cpuUsedBy(p *os.Process, fn func() error) (time.Duration, error) {
	clock := int32(^p.Pid<<3 | 2) // what clock_getcpuclockid(3) returns
	var before, after unix.Timespec
	err := errors.Join(
		os.NewSyscallError("clock_gettime", unix.ClockGettime(clock, &before)),
		fn(),
		os.NewSyscallError("clock_gettime", unix.ClockGettime(clock, &after)),
	)
	return time.Duration(after.Nano() - before.Nano()), err
}
