package loopnet

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

var (
	// ErrNoTask is returned by a blocking method that is called outside a task.
	ErrNoTask = errors.New("loopnet: blocking call outside a task")
	// ErrLimit is matched by the error of a connection that broke a limit, which the text names.
	ErrLimit = errors.New("limit exceeded")
	// ErrIdle is matched by the error of a connection that its idle timeout closed.
	// That error is a timeout, and also matches os.ErrDeadlineExceeded.
	ErrIdle error = timeoutError("idle timeout")

	errHandshake = timeoutError("TLS handshake timeout")
)

type timeoutError string

func (e timeoutError) Error() string { return string(e) }
func (timeoutError) Timeout() bool   { return true }
func (timeoutError) Temporary() bool { return false }
func (timeoutError) Is(target error) bool {
	return target == os.ErrDeadlineExceeded || target == context.DeadlineExceeded
}

// An unsentError is Loop.Close's error for the bytes that its timeout dropped.
type unsentError struct{ timeoutError }

// DroppedUnsent lets a simulation tell this error from a timeout of the user's.
func (unsentError) DroppedUnsent() {}

// A brokenError is the error of a call on a connection that a failure has closed.
type brokenError struct{ cause error }

func (e brokenError) Error() string      { return "connection is closed: " + e.cause.Error() }
func (e brokenError) Unwrap() error      { return e.cause }
func (brokenError) Is(target error) bool { return target == net.ErrClosed }
func (e brokenError) Timeout() bool      { return errors.Is(e.cause, os.ErrDeadlineExceeded) }

// opError wraps err as package net would. An EOF and the loop's own errors are not wrapped.
func opError(op string, source, addr net.Addr, err error) error {
	switch err {
	case nil, io.EOF, context.Canceled, ErrNoTask:
		return err
	}
	return wrapError(op, source, addr, err)
}

func wrapError(op string, source, addr net.Addr, err error) *net.OpError {
	if errno, ok := err.(syscall.Errno); ok {
		err = os.NewSyscallError(op, errno)
	}
	e := &net.OpError{Op: op, Source: source, Addr: addr, Err: err}
	if source != nil {
		e.Net = source.Network()
	} else if addr != nil {
		e.Net = addr.Network()
	}
	return e
}
