package loopnet_test

import (
	"testing"

	"github.com/tickloop/tickloop/internal/netopt"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loopnet"
)

func TestSendLimitsSpareABurstThatTheKernelTakes(t *testing.T) {
	for _, limit := range []loopnet.Option{loopnet.WithSendLimit(64 << 10), loopnet.WithSendLimit(5000), loopnet.WithTotalSendLimit(5000)} {
		for _, tr := range []transport{tcp, tlsTCP} {
			onBoth(t, tr, func(r *rig) {
				a, b := r.pair(limit)
				for at := 0; at < 70_000; at += 1000 {
					r.send(b, noise[at:at+1000])
				}
				r.expect(a, noise[:70_000])
			})
		}
	}
}

func TestOthersBurstsDoNotResetASlowReader(t *testing.T) {
	inWorld(t, tcp, func(r *rig) {
		const limit = 2 << 20
		dialled, served := r.clients(r.listen(loopnet.WithTotalSendLimit(limit)), 2)
		slow, sent := served[0], 0
		for ; slow.Buffered() < limit-20_000; sent += 10_000 {
			r.send(slow, noise[sent:sent+10_000])
		}
		r.rest()
		r.send(served[1], noise[:50_000])
		r.expect(dialled[1], noise[:50_000])
		r.expect(dialled[0], noise[:sent])
	})
}

func TestDefaultTotalSendLimit(t *testing.T) {
	total := func(opts ...loopnet.Option) int { return netopt.New(opts).TotalSendLimit }
	testutil.Equal(t, total(), 1<<30)
	testutil.Equal(t, total(loopnet.WithSendLimit(3<<29)), 3<<29)
	testutil.Equal(t, total(loopnet.WithTotalSendLimit(1000), loopnet.WithSendLimit(3<<29)), 1000)
}
