package poller_test

import (
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/poller"
)

func wantRelayed(t *testing.T, ready <-chan struct{}) {
	t.Helper()
	select {
	case <-ready:
	case <-time.After(time.Minute):
		t.Fatal("nothing was relayed")
	}
}

func TestRelayTellsOfAnEventAndLeavesIt(t *testing.T) {
	p, ready := open(t), make(chan struct{}, 1)
	a, b := testutil.SocketPair(t)
	testutil.Check(t, p.Set(a, poller.Read))
	for round := range 20 {
		early := round%2 == 0
		if early {
			send(t, b)
		}
		testutil.Equal(t, p.Relay(time.Time{}, ready), true)
		if !early {
			time.Sleep(time.Millisecond)
			testutil.Equal(t, len(ready), 0)
			send(t, b)
		}
		wantRelayed(t, ready)
		testutil.Equal(t, p.Relay(time.Time{}, ready), false)
		wantEvents(t, p, poller.Forever, poller.Event{FD: a, Ready: poller.Read})
		receive(t, a)
	}
}

func TestRelayMissesNoEventThatAPollFoundFirst(t *testing.T) {
	p, ready := open(t), make(chan struct{}, 1)
	a, b := testutil.SocketPair(t)
	testutil.Check(t, p.Set(a, poller.Read))
	for range 500 {
		testutil.Equal(t, p.Relay(time.Time{}, ready), true)
		send(t, b)
		wantEvents(t, p, 0, poller.Event{FD: a, Ready: poller.Read})
		for p.Relay(time.Time{}, ready) { // the byte is still unread
			wantRelayed(t, ready)
		}
		receive(t, a)
	}
}

func TestRelayFollowsADeadlineThatMovesForward(t *testing.T) {
	p, ready := open(t), make(chan struct{}, 1)
	testutil.Equal(t, p.Relay(time.Now().Add(time.Hour), ready), true)
	deadline := time.Now().Add(2 * time.Millisecond)
	testutil.Equal(t, p.Relay(deadline, ready), true)
	wantRelayed(t, ready)
	if early := time.Until(deadline); early > 0 {
		t.Errorf("the deadline was relayed %v early", early)
	}
}

func TestWakeWaitAndCloseEndARelay(t *testing.T) {
	for _, end := range []func(*poller.Poller){
		(*poller.Poller).Wake,
		func(p *poller.Poller) { wantEvents(t, p, poller.Forever) },
		func(p *poller.Poller) {
			testutil.Check(t, p.Close())
			testutil.Equal(t, p.Relay(time.Time{}, nil), false)
		},
	} {
		p, ready := open(t), make(chan struct{}, 1)
		testutil.Equal(t, p.Relay(time.Time{}, ready), true)
		end(p)
		wantRelayed(t, ready)
	}
}
