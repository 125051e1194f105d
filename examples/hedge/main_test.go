package main

import (
	"net"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looptest"
)

func TestMain(m *testing.M) { testutil.Main(m) }

// A fakeServer ignores some requests, and answers the rest with its name after a delay.
type fakeServer struct {
	name    string
	ignores int
	delay   time.Duration
}

func (s fakeServer) start(t *testing.T, l *loop.Loop, events *testutil.Events) (addr string) {
	pc := testutil.Must(loopnet.New(l).ListenPacket("udp", "127.0.0.1:0"))
	pc.OnPacket(func(_ []byte, from net.Addr) {
		events.Add("%v ask %s", l.Clock().Elapsed(), s.name)
		s.ignores--
		if s.ignores < 0 {
			l.CallLater(s.delay, func() { testutil.Check(t, pc.SendTo([]byte(s.name), from)) })
		}
	})
	return pc.LocalAddr().String()
}

func TestQuery(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		servers []fakeServer
		want    []string
	}{
		"a quick server is not hedged": {[]fakeServer{{"a", 0, 10 * ms}, {"b", 0, 0}}, []string{"0s ask a", "10ms got a"}},
		"a slow server is hedged":      {[]fakeServer{{"a", 0, 100 * ms}, {"b", 0, 10 * ms}}, []string{"0s ask a", "50ms ask b", "60ms got b"}},
		"lost requests are repeated":   {[]fakeServer{{"a", 2, 0}}, []string{"0s ask a", "200ms ask a", "600ms ask a", "600ms got a"}},
		"a late reply counts":          {[]fakeServer{{"a", 0, 300 * ms}}, []string{"0s ask a", "200ms ask a", "300ms got a"}},
		"silence is a timeout":         {[]fakeServer{{"a", tries, 0}}, []string{"0s ask a", "200ms ask a", "600ms ask a", "1.4s ask a", "3s timeout"}},
	} {
		t.Run(name, func(t *testing.T) {
			var events testutil.Events
			looptest.Run(t, func(task *loop.Task) error {
				l := task.Loop()
				var addrs []string
				for _, s := range c.servers {
					addrs = append(addrs, s.start(t, l, &events))
				}
				if reply, err := query(task, loopnet.New(l), addrs, []byte("?")); err != nil {
					testutil.ErrorIs(t, err, loop.ErrElapsed)
					events.Add("%v timeout", l.Clock().Elapsed())
				} else {
					events.Add("%v got %s", l.Clock().Elapsed(), reply)
				}
				return nil
			})
			events.Want(t, c.want...)
		})
	}
}
