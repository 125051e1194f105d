package loopnet_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/inflight"
	kernel "github.com/tickloop/tickloop/internal/kernel/network"
	"github.com/tickloop/tickloop/internal/sock"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looptest"
	"github.com/tickloop/tickloop/poller"
)

// onStack is onKernel with a stack of the test's own.
func onStack(t *testing.T, tr transport, stack func(*loop.Loop) sock.Stack, test func(*rig)) {
	t.Helper()
	looptest.Run(t, func(task *loop.Task) error {
		loopnet.NewOver(task.Loop(), stack(task.Loop()))
		test(newRig(t, task, tr))
		return nil
	}, exactClock())
}

// A layer wraps each stream of a Stack, and may fail its accepts.
type layer struct {
	sock.Stack
	wrap   func(sock.Stream) sock.Stream
	accept func() error
}

// over puts the layer between l's kernel and its clock's accounting.
func (s layer) over(l *loop.Loop) sock.Stack {
	s.Stack = kernel.New(l)
	return inflight.Count(l, s)
}

func (s layer) Dial(network string, remote net.Addr, opts sock.Options) (sock.Stream, error) {
	stream, err := s.Stack.Dial(network, remote, opts)
	return s.wrap(stream), err
}

func (s layer) Listen(network, address string, opts sock.Options) (sock.Listener, error) {
	ln, err := s.Stack.Listen(network, address, opts)
	return layerListener{ln, s}, err
}

type layerListener struct {
	sock.Listener
	layer layer
}

func (ln layerListener) Accept() (sock.Stream, error) {
	if ln.layer.accept != nil {
		if err := ln.layer.accept(); err != nil {
			return nil, err
		}
	}
	stream, err := ln.Listener.Accept()
	return ln.layer.wrap(stream), err
}

// A faultyStream asks fault before each call for how many bytes to allow, or for an error.
type faultyStream struct {
	sock.Stream
	fault func(op string, size int) (int, error)
}

func (s faultyStream) Read(p []byte) (int, error)  { return s.transfer("read", s.Stream.Read, p) }
func (s faultyStream) Write(p []byte) (int, error) { return s.transfer("write", s.Stream.Write, p) }

func (s faultyStream) Want(want poller.Interest) error {
	if _, err := s.fault("watch", 0); err != nil {
		return err
	}
	return s.Stream.Want(want)
}

func (s faultyStream) transfer(op string, call func([]byte) (int, error), p []byte) (int, error) {
	n, err := s.fault(op, len(p))
	if err != nil {
		return 0, err
	}
	return call(p[:n])
}

func faulty(fault func(op string, size int) (int, error)) layer {
	return layer{wrap: func(s sock.Stream) sock.Stream { return faultyStream{s, fault} }}
}

func TestPassingFaultsLoseAndRepeatNothing(t *testing.T) {
	text := noise[:testutil.Scaled(600_000, 200_000)]
	for seed := range testutil.Scaled[uint64](12, 6) {
		dice := rand.New(rand.NewPCG(seed, 0))
		stack := faulty(func(op string, size int) (int, error) {
			if roll := dice.IntN(4); op != "watch" && roll < 2 {
				return 0, []error{syscall.EINTR, syscall.EAGAIN}[roll]
			}
			return min(size, 1+dice.IntN(1<<dice.IntN(17))), nil
		})
		stack.accept = func() error {
			return []error{nil, nil, syscall.EINTR, syscall.EAGAIN, syscall.ECONNABORTED, syscall.EMFILE, syscall.ENOBUFS}[dice.IntN(7)]
		}
		onStack(t, streams[seed%3], stack.over, func(r *rig) {
			ln := r.listen(loopnet.WithHighWater(10_000))
			if seed%2 == 0 {
				ln.OnAccept(echo)
			} else {
				r.start(func(t *loop.Task) error {
					return ln.Serve(t, func(_ *loop.Task, c *loopnet.Conn) error { return testutil.Second(io.Copy(c, c)) })
				})
			}
			for range 3 {
				c := r.dial(ln)
				r.send(c, text[:1000])
				r.loop.Go(func(*loop.Task) error {
					return errors.Join(testutil.Second(io.WriteString(c, text[1000:])), c.CloseWrite())
				})
				r.expectAll(c, text)
			}
			for _, err := range r.errors {
				testutil.Equal(t, err.(*net.OpError).Op, "accept")
			}
		})
	}
}

func TestLastingFaultsEndTheConnectionOnce(t *testing.T) {
	for _, failing := range []string{"read", "write", "watch"} {
		for _, errno := range []syscall.Errno{syscall.ECONNRESET, syscall.ECONNABORTED, syscall.ENOBUFS} {
			for _, tr := range streams {
				broken := false
				stack := faulty(func(op string, size int) (int, error) {
					if broken && op == failing {
						return 0, errno
					}
					return size, nil
				})
				onStack(t, tr, stack.over, func(r *rig) {
					a, b := r.pair()
					r.send(a, "x")
					r.rest()
					broken = true
					echo(b)
					testutil.ErrorIs(t, r.await(r.closeOf(b)), errno)
					r.rest() // a loop that spins would never get here
				})
			}
		}
	}
}

func TestSendsOfOneTurnShareAWrite(t *testing.T) {
	calls := map[string]int{}
	stack := faulty(func(op string, size int) (int, error) {
		calls[op]++
		return size, nil
	})
	onStack(t, tcp, stack.over, func(r *rig) {
		a, b := r.pair()
		onLines(b, func(line string) { r.send(b, line) })
		roundTrip := func() {
			r.send(a, "1\n")
			r.send(a, "2\n")
			testutil.Equal(t, testutil.Must(a.Read(make([]byte, 10))), 2)
		}
		roundTrip()
		clear(calls)
		for range 100 {
			roundTrip()
		}
		r.events.Add("%v", calls)
		r.events.Want(t, "map[read:200 write:200]")
	})
}

func TestOneClientsNetworkErrorDelaysNoOther(t *testing.T) {
	faults := []error{syscall.EPROTO, syscall.ENETDOWN, syscall.EHOSTUNREACH, syscall.ETIMEDOUT}
	stack := layer{wrap: func(s sock.Stream) sock.Stream { return s }, accept: func() (err error) {
		if len(faults) > 0 {
			err, faults = faults[0], faults[1:]
		}
		return err
	}}
	onStack(t, tcp, stack.over, func(r *rig) {
		r.pair()
		testutil.Equal(t, r.loop.Clock().Elapsed(), 0)
		testutil.Equal(t, len(r.errors), 0)
	})
}
