package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

const (
	// jobVariable is the environment variable that makes this program a child.
	jobVariable = "TICKLOOP_BENCH_JOB"
	// sampleTimeout turns a hang into a failure.
	sampleTimeout = 2 * time.Minute
)

// A job asks for one sample.
type job struct {
	Benchmark, Side string
	OneProc, Quick  bool
	Profile         string

	// These make the child a client of the side's server, which is running already.
	Server    string
	ServerPID int
}

// size picks between the real size and the one for -quick.
func size[T any](j job, full, quick T) T {
	if j.Quick {
		return quick
	}
	return full
}

// A child is a copy of this program that does a job. It sends JSON on descriptor 3.
type child struct {
	cmd      *exec.Cmd
	stdin    io.WriteCloser
	pipe     *os.File
	messages *json.Decoder
	output   bytes.Buffer
	watchdog *time.Timer
}

// startChild has start, which may be (*exec.Cmd).Start, launch the process.
func startChild(j job, start func(*exec.Cmd) error) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	c := &child{cmd: exec.Command(self)}
	c.cmd.Env = append(os.Environ(), jobVariable+"="+string(encoded))
	if j.OneProc {
		c.cmd.Env = append(c.cmd.Env, "GOMAXPROCS=1")
	}
	pipe, childEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childEnd.Close()
	c.pipe, c.messages = pipe, json.NewDecoder(pipe)
	c.cmd.Stdout, c.cmd.Stderr, c.cmd.ExtraFiles = &c.output, &c.output, []*os.File{childEnd}
	c.stdin, err = c.cmd.StdinPipe()
	if err == nil {
		err = start(c.cmd)
	}
	if err != nil {
		pipe.Close()
		return nil, err
	}
	c.watchdog = killLate(c.cmd)
	return c, nil
}

func killLate(cmd *exec.Cmd) *time.Timer {
	return time.AfterFunc(sampleTimeout, func() { _ = cmd.Process.Kill() })
}

// wait closes the child's input, which ends a server. Its error has the child's output.
func (c *child) wait() error {
	defer c.pipe.Close()
	defer c.watchdog.Stop()
	c.stdin.Close()
	if err := c.cmd.Wait(); err != nil {
		return fmt.Errorf("%w\n%s", err, &c.output)
	}
	return nil
}

// collect returns the one sample that a child sends.
func collect(j job) (s sample, err error) {
	c, err := startChild(j, (*exec.Cmd).Start)
	if err != nil {
		return nil, err
	}
	err = c.messages.Decode(&s)
	return s, errors.Join(err, c.wait())
}
