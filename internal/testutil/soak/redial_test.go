package soak_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
)

const (
	ticksPerConn = 3
	tickPeriod   = time.Millisecond
)

// redial has Redial come back several times to a server that hangs up, and stops it while it waits or dials.
func (s *soak) redial(random *rand.Rand) error {
	const counter = "connections made by Redial"
	left, stopAfter := 1+random.IntN(5), upTo(2*time.Millisecond, random)
	s.counters.expect(counter, left)
	return s.onLoop(func(t *loop.Task) error {
		ln, err := s.network.Listen("tcp", "127.0.0.1:0", loopnet.WithErrorHandler(s.fail))
		if err != nil {
			return err
		}
		defer ln.Close()
		ln.OnAccept(s.tickAndHangUp)
		done, settle := loop.NewPromise[struct{}](s.loop)
		stop := s.network.Redial("tcp", ln.Addr().String(), func(c *loopnet.Conn) {
			if left == 0 {
				return // this one races with stop
			}
			s.expectTicks(c, func() {
				s.counters.observe(counter, 1)
				left--
				if left == 0 {
					settle(struct{}{}, nil)
				}
			})
		}, loopnet.WithBackoff(time.Millisecond, 4*time.Millisecond), loopnet.WithErrorHandler(s.fail))
		defer stop()
		return errors.Join(testutil.Second(done.Await(t)), t.Sleep(stopAfter))
	})
}

// tickAndHangUp never cancels its timers. If the close does not, they fire, or are left over at the end.
func (s *soak) tickAndHangUp(c *loopnet.Conn) {
	start, ticks := s.loop.Now(), 0
	c.CallLater(time.Hour, func() { s.t.Error("a connection's timer fired an hour early") })
	c.CallEvery(tickPeriod, loop.Burst, func() {
		ticks++
		if elapsed := s.loop.Since(start); ticks > ticksPerConn || elapsed < time.Duration(ticks)*tickPeriod {
			s.t.Errorf("a connection got tick %d of %d after %v", ticks, ticksPerConn, elapsed)
		}
		_ = c.Send([]byte{byte(ticks)}) // the client checks what arrives, unless it has been stopped
		if ticks == ticksPerConn {
			c.Close()
		}
	})
	c.OnClose(func(error) {}) // a client that was stopped resets the connection
}

// expectTicks calls ended when c begins to close.
func (s *soak) expectTicks(c *loopnet.Conn, ended func()) {
	var got []byte
	c.OnData(func(data []byte) int {
		got = append(got, data...)
		return len(data)
	})
	c.OnClosing(func(cause error) {
		if !errors.Is(cause, io.EOF) || string(got) != "\x01\x02\x03" {
			s.fail(fmt.Errorf("a redialled connection got %v and then %w, want three ticks and an EOF", got, cause))
		}
		ended()
	})
}
