package loopnet_test

import (
	"os"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
)

func TestReadDeadlineClosesAConnectionWithOnData(t *testing.T) {
	onStreams(t, func(r *rig) {
		a, b := r.pair()
		var deadline time.Time
		extend := func(string) {
			deadline = r.loop.Now().Add(time.Minute)
			r.check(b.SetReadDeadline(deadline))
		}
		extend("") // before there is an OnData
		onLines(b, extend)
		closed := r.closeOf(b)
		for range 3 {
			r.sleep(50 * time.Second)
			r.send(a, "ping\n")
		}
		testutil.ErrorIs(r, r.await(closed), os.ErrDeadlineExceeded)
		testutil.Equal(r, r.loop.Now(), deadline)
	})
}

func TestReadDeadlineClosesNothingOnceItNoLongerApplies(t *testing.T) {
	onStreams(t, func(r *rig) {
		dialled, served := r.clients(r.listen(), 3)
		for _, c := range served {
			echo(c)
			c.OnEOF(func() {})
			r.check(c.SetReadDeadline(r.loop.Now().Add(time.Minute)))
		}
		r.check(served[0].SetReadDeadline(time.Time{}))
		served[1].OnData(nil)
		r.check(dialled[2].CloseWrite())
		r.sleep(time.Hour)
		for _, c := range served {
			r.send(c, "open")
		}
	})
}
