// Package simgrpc puts an unmodified gRPC server and its clients on the hosts of
// a simulated world. They speak gRPC's own health service, so nothing is generated.
package simgrpc

import (
	"context"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/tickloop/tickloop/internal/testutil/simweb"
	"github.com/tickloop/tickloop/loopstd"
)

// Server returns a host's main function, which serves on port 50051.
func Server(opts ...grpc.ServerOption) simweb.Main {
	return simweb.Goroutine(func(_ context.Context, n *loopstd.Net) error {
		ln, err := n.Listen("tcp", ":50051")
		if err != nil {
			return err
		}
		server := grpc.NewServer(opts...)
		defer server.Stop()
		grpc_health_v1.RegisterHealthServer(server, health.NewServer())
		return server.Serve(ln)
	})
}

// Client returns a connection to the Server on host.
func Client(n *loopstd.Net, host string, opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return n.DialContext(ctx, "tcp", address)
	}
	opts = append(opts, grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()))
	return grpc.NewClient("passthrough:///"+host+":50051", opts...)
}

// Call makes one call.
func Call(ctx context.Context, conn *grpc.ClientConn, opts ...grpc.CallOption) error {
	_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{}, opts...)
	return err
}
