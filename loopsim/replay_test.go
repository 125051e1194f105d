package loopsim_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/testcert"
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopnet"
	"github.com/tickloop/tickloop/loopsim"
)

// chatter is a host that uses streams, datagrams, jobs and its generator, and shrugs off errors.
func chatter(peer string) hostFunc {
	return func(task *loop.Task, n *loopnet.Network) error {
		l := task.Loop()
		testutil.Must(n.Listen("tcp", ":7")).OnAccept(echoByCallback)
		testutil.Must(n.ListenPacket("udp", ":7"))
		send := sender(task, n, peer)
		for task.Sleep(time.Duration(l.Rand().IntN(30))*ms) == nil {
			number := l.Rand().Int()
			word, _ := loop.Offload(l, func(context.Context) (string, error) { return fmt.Sprint(number), nil }).Await(task)
			send(word)
			_ = task.Timeout(40*ms, func() error {
				c, err := n.Dial(task, "tcp", peer+":7")
				if err != nil {
					return err
				}
				defer c.Close()
				return echo(c, word+".")
			})
		}
		return nil
	}
}

// chaos runs two hosts through every kind of fault.
func chaos(w *loopsim.World) error {
	w.SetLoss(0.05)
	w.SetDuplication(0.1)
	w.Host("a", chatter("b"))
	w.Host("b", chatter("a"))
	faults := []func(){
		func() { w.Partition("a", "b") },
		func() { w.PartitionOneWay("a", "b") },
		func() { w.Heal("a", "b") },
		func() { w.Stall("a", 20*ms) },
		func() { w.Crash("b") },
		func() { w.Restart("b") },
		func() { w.Restart("a") },
	}
	return w.Run(func(task *loop.Task, _ *loopnet.Network) error {
		for _, i := range w.Rand().Perm(len(faults)) {
			sleep(task, 25*ms)
			faults[i]()
		}
		return nil
	})
}

func chaosSeeds() int {
	if testing.Short() {
		return 50
	}
	return 1000
}

func chaosDigests(t *testing.T) string {
	var b strings.Builder
	for seed := range uint64(chaosSeeds()) {
		w := loopsim.New(seed)
		testutil.Check(t, chaos(w))
		fmt.Fprintf(&b, "%016x\n", w.Digest())
	}
	return b.String()
}

func TestManySeedsReplayAndDiffer(t *testing.T) {
	procs := "1"
	if runtime.GOMAXPROCS(0) == 1 {
		procs = "4"
	}
	short := fmt.Sprint("-test.short=", testing.Short())
	var elsewhere string
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { elsewhere, _ = child(t, "print", "^TestChildPrintsDigests$", "-test.cpu", procs, short) })

	first, distinct := chaosDigests(t), map[string]bool{}
	for digest := range strings.Lines(first) {
		distinct[digest] = true
	}
	testutil.Equal(t, len(distinct), chaosSeeds())
	if chaosDigests(t) != first {
		t.Error("a second run gave other digests")
	}
	wg.Wait()
	if !strings.HasPrefix(elsewhere, first) {
		t.Errorf("another process, with GOMAXPROCS=%s, gave other digests:\n%.500s", procs, elsewhere)
	}
}

func TestChildPrintsDigests(t *testing.T) {
	childRole(t)
	fmt.Print(chaosDigests(t))
}

func TestTheDigestCoversBytesAndIgnoresTraces(t *testing.T) {
	digest := func(text string, trace io.Writer) uint64 {
		w := steadyWorld(echoServer)
		w.SetTrace(trace)
		w.SetChromeTrace(trace)
		run(t, w, func(task *loop.Task, n *loopnet.Network) error { return echo(dial(task, n), text) })
		return w.Digest()
	}
	testutil.Equal(t, digest("one", nil), digest("one", io.Discard))
	if digest("one", nil) == digest("two", nil) {
		t.Error("other bytes gave the same digest")
	}
}

func TestTLSReplaysWhateverTheCertificateSize(t *testing.T) {
	paddings := []int{1, 103, 409, 1327, 4081}
	if testing.Short() {
		paddings = []int{1, 4081}
	}
	for name, adjust := range map[string]func(server, client *tls.Config){
		"TLS 1.3": func(_, _ *tls.Config) {},
		"TLS 1.2": func(server, _ *tls.Config) { server.MaxVersion = tls.VersionTLS12 },
		"mutual": func(server, client *tls.Config) {
			server.ClientAuth, client.Certificates = tls.RequireAndVerifyClientCert, server.Certificates
		},
		"resumed": func(_, client *tls.Config) { client.ClientSessionCache = tls.NewLRUClientSessionCache(1) },
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(3) {
				digests := map[uint64]bool{}
				for _, padding := range paddings {
					server, client := testcert.Configs("server", strings.Repeat("x", padding))
					adjust(server, client)
					digests[tlsDigest(t, seed, server, client)] = true
				}
				testutil.Equal(t, len(digests), 1)
			}
		})
	}
}

func tlsDigest(t *testing.T, seed uint64, server, client *tls.Config) uint64 {
	w := loopsim.New(seed)
	w.SetLoss(0.1)
	w.Host("server", func(_ *loop.Task, n *loopnet.Network) error {
		testutil.Must(n.Listen("tcp", ":7", loopnet.WithTLS(server))).OnAccept(echoByCallback)
		return nil
	})
	sizes := []int{5, 100_000}
	if seed == 0 {
		sizes[1] = 1200_000 // more than a stream holds
	}
	run(t, w, func(task *loop.Task, n *loopnet.Network) error {
		for _, size := range sizes {
			c := testutil.Must(n.Dial(task, "tcp", "server:7", loopnet.WithTLS(client)))
			testutil.Check(t, echo(c, strings.Repeat("x", size)))
			c.Close()
		}
		return task.Sleep(time.Minute)
	})
	return w.Digest()
}
