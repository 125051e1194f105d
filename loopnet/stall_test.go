package loopnet_test

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsync"
	"github.com/tickloop/tickloop/looptest"
)

// A staller has a method for each kind of callback. Each blocks the loop until a stall report names it.
type staller struct {
	t       *testing.T
	reports chan string
	calls   int
}

func (s *staller) stall(method string) {
	s.calls++
	for limit := time.After(5 * time.Second); ; {
		select {
		case report := <-s.reports:
			if strings.Contains(report, "(*staller)."+method) && strings.Contains(report, "no stack") {
				return
			}
		case <-limit:
			s.t.Errorf("no report named %s", method)
			return
		}
	}
}

func (s *staller) onAccept(*loopnet.Conn)    { s.stall("onAccept") }
func (s *staller) onData(p []byte) int       { s.stall("onData"); return len(p) }
func (s *staller) onDrain()                  { s.stall("onDrain") }
func (s *staller) onClose(error)             { s.stall("onClose") }
func (s *staller) onPacket([]byte, net.Addr) { s.stall("onPacket") }
func (s *staller) onDone(struct{}, error)    { s.stall("onDone") }

func (s *staller) handle(t *loop.Task, _ *loopnet.Conn) error {
	defer s.stall("handle")
	return t.Yield()
}

func TestStallReportWithNoStackNamesTheUsersFunction(t *testing.T) {
	s := &staller{t: t, reports: make(chan string, 1000)}
	looptest.Run(t, func(task *loop.Task) error {
		r := newRig(t, task, tcp)
		var never loopsync.Event
		for range 1500 { // too many to trace
			r.loop.Go(never.Wait)
		}
		a, b := r.pair()
		a.OnDrain(s.onDrain)
		b.OnData(s.onData)
		b.OnClose(s.onClose)
		r.send(a, "x")
		r.rest()
		r.check(b.Close())

		accepting, serving := r.listen(), r.listen()
		accepting.OnAccept(s.onAccept)
		r.loop.Go(func(t *loop.Task) error { return serving.Serve(t, s.handle) })
		r.dial(accepting)
		r.dial(serving)

		pc := testutil.Must(r.net.ListenPacket("udp", "127.0.0.1:0"))
		pc.OnPacket(s.onPacket)
		r.check(pc.SendTo([]byte("x"), pc.LocalAddr()))
		r.loop.Go((*loop.Task).Yield).OnDone(s.onDone)
		r.rest()
		return nil
	}, looptest.NoGrace(), loop.WithStallHandler(10*time.Millisecond, func(report []byte) { s.reports <- string(report) }))
	testutil.Equal(t, s.calls, 7)
}
