package conformance

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/tickloop/tickloop/bench/internal/simgrpc"
	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/internal/testutil/simweb"
	"github.com/tickloop/tickloop/loopsim"
	"github.com/tickloop/tickloop/loopstd"
)

// withGRPC runs test, for several seeds, with a connection to the host "server" that has served one call.
func withGRPC(t *testing.T, test func(*testing.T, *loopsim.World, *grpc.ClientConn), opts ...grpc.DialOption) {
	loopsim.Explore(t, 5, func(t *testing.T, w *loopsim.World) {
		w.Bubble(t, func(t *testing.T) {
			w.Host("server", simgrpc.Server(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second})))
			testutil.Check(t, w.Run(simweb.Goroutine(func(ctx context.Context, n *loopstd.Net) error {
				conn := testutil.Must(simgrpc.Client(n, "server", opts...))
				defer func() { testutil.Check(t, conn.Close()) }()
				testutil.Check(t, simgrpc.Call(ctx, conn))
				test(t, w, conn)
				return nil
			})))
		})
	})
}

func TestGRPCMeetsItsDeadline(t *testing.T) {
	withGRPC(t, func(t *testing.T, w *loopsim.World, conn *grpc.ClientConn) {
		w.Do(func() { w.Stall("server", time.Hour) })
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		testutil.Equal(t, status.Code(simgrpc.Call(ctx, conn)), codes.DeadlineExceeded)
		testutil.Equal(t, time.Since(start), 3*time.Minute)
	})
}

func TestGRPCKeepAliveEndsAStreamUnderAPartition(t *testing.T) {
	withGRPC(t, func(t *testing.T, w *loopsim.World, conn *grpc.ClientConn) {
		stream := testutil.Must(grpc_health_v1.NewHealthClient(conn).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{}))
		testutil.Must(stream.Recv())
		lastFrame := time.Now()
		w.Do(func() { w.Partition("client", "server") })
		err := testutil.Second(stream.Recv())
		testutil.Equal(t, status.Code(err), codes.Unavailable)
		testutil.Contains(t, err, "keepalive ping failed")
		testutil.Equal(t, time.Since(lastFrame), 37*time.Second)
	}, grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second, Timeout: 7 * time.Second}))
}

func TestGRPCRecoversFromACrashAndARestart(t *testing.T) {
	withGRPC(t, func(t *testing.T, w *loopsim.World, conn *grpc.ClientConn) {
		w.Do(func() { w.Crash("server") })
		start := time.Now()
		time.AfterFunc(time.Minute, func() { w.Do(func() { w.Restart("server") }) })
		testutil.Equal(t, status.Code(simgrpc.Call(t.Context(), conn)), codes.Unavailable)
		testutil.Check(t, simgrpc.Call(t.Context(), conn, grpc.WaitForReady(true)))
		testutil.Equal(t, time.Since(start).Truncate(time.Second), time.Minute)
	})
}
