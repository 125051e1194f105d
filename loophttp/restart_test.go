package loophttp_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/testcert"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loophttp"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/looppool"
)

func helloServer() *loophttp.Server { return &loophttp.Server{Handler: http.HandlerFunc(hello)} }

// handOver gives out ln's socket, as for a successor.
func (r *rig) handOver(ln *loopnet.Listener) { testutil.Check(r, testutil.Must(ln.File()).Close()) }

// checkGrace runs shutdown beside clients of ln that have yet to ask for anything, and one that has had its answer.
func (r *rig) checkGrace(ln *loopnet.Listener, shutdown func(*loop.Task) error) {
	address := ln.Addr().String()
	idle, silent, late, half := r.send(address, get), r.send(address, ""), r.send(address, ""), r.send(address, get[:6])
	text(idle.response())
	r.sleep(time.Second)
	done := r.loop.Go(shutdown)
	testutil.Equal(r, testutil.Must(idle.rest()), "")
	testutil.Equal(r, r.elapsed(), time.Second)

	r.sleep(time.Second / 2)
	late.say(get)
	half.say(get[6:])
	for _, c := range []wire{late, half} {
		testutil.Contains(r, testutil.Must(c.rest()), "Connection: close", "hello")
	}
	testutil.Equal(r, testutil.Must(silent.rest()), "")
	testutil.Must(done.Await(r.task))
	testutil.Equal(r, r.elapsed(), 2*time.Second)
}

func TestShutdownForASuccessorAnswersNewClients(t *testing.T) {
	run(t, func(r *rig) {
		s, ln := helloServer(), r.listen()
		r.loop.Go(func(t *loop.Task) error { return s.Serve(t, ln) })
		r.handOver(ln)
		r.checkGrace(ln, s.Shutdown)
	})
}

func TestShutdownOnAnAdoptedSocketAnswersNewClients(t *testing.T) {
	run(t, func(r *rig) {
		s, socket := helloServer(), testutil.Must(r.listen().File())
		defer socket.Close()
		ln := testutil.Must(r.network.FileListener(socket))
		r.loop.Go(func(t *loop.Task) error { return s.Serve(t, ln) })
		r.checkGrace(ln, s.Shutdown)
	})
}

func TestShutdownOfAPoolForASuccessorAnswersNewClients(t *testing.T) {
	setup := func(*loop.Task, *looppool.Pool[*loophttp.Server], int) (*loophttp.Server, error) {
		return helloServer(), nil
	}
	serve := func(t *loop.Task, s *loophttp.Server, c *loopnet.Conn) error { return s.ServeConn(t, c) }
	shutdown := func(t *loop.Task, s *loophttp.Server) (struct{}, error) { return struct{}{}, s.Shutdown(t) }
	run(t, func(r *rig) {
		testutil.Check(t, looppool.Run(r.task, 2, setup, func(p *looppool.Pool[*loophttp.Server]) error {
			ln := r.listen()
			served := r.loop.Go(func(t *loop.Task) error { return p.Serve(t, ln, serve) })
			r.handOver(ln)
			r.checkGrace(ln, func(t *loop.Task) error { return testutil.Second(looppool.Each(t, p, shutdown)) })
			testutil.Check(t, ln.Close())
			return testutil.Second(served.Await(r.task))
		}))
	})
}

func TestShutdownForASuccessorFinishesHandshakes(t *testing.T) {
	serverTLS, clientTLS := testcert.Configs("127.0.0.1")
	run(t, func(r *rig) {
		s, ln := helloServer(), r.listen(loopnet.WithTLS(serverTLS))
		r.loop.Go(func(t *loop.Task) error { return s.Serve(t, ln) })
		r.handOver(ln)
		late, silent := r.send(ln.Addr().String(), ""), r.send(ln.Addr().String(), "")
		r.sleep(time.Second)
		done := r.loop.Go(s.Shutdown)
		r.sleep(time.Second / 2)
		testutil.Check(t, late.StartTLSClient(r.task, clientTLS))
		late.say(get)
		testutil.Contains(t, testutil.Must(late.rest()), "Connection: close", "hello")
		testutil.Must(done.Await(r.task))
		testutil.Equal(t, r.elapsed(), 2*time.Second)
		testutil.Equal(t, testutil.Must(silent.rest()), "")
	})
}

func TestShutdownAnswersARequestThatIsStillInTheKernel(t *testing.T) {
	run(t, func(r *rig) {
		s := helloServer()
		address := r.serve(s)
		fresh, kept := r.send(address, ""), r.send(address, get)
		text(kept.response())
		r.sleep(time.Second)
		fresh.say(get)
		kept.say(get)
		testutil.Check(t, s.Shutdown(r.task))
		for _, c := range []wire{fresh, kept} {
			testutil.Contains(t, testutil.Must(c.rest()), "Connection: close", "hello")
		}
	})
}
