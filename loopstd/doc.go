// Package loopstd runs goroutine code, such as net/http, gRPC and database
// drivers, on a loop's network and time.
//
//	return loopstd.Run(t, func(ctx context.Context, n *loopstd.Net) error {
//		ln, err := n.Listen("tcp", address)
//		if err != nil {
//			return err
//		}
//		err = server.Serve(ln) // returns when t is cancelled, which closes ln
//		return cmp.Or(server.Shutdown(context.WithoutCancel(ctx)), err)
//	})
//
// [Run] calls a function on a goroutine of its own, and gives it a [Net] to
// listen and dial with. In production a Net hands out package net's own sockets,
// so it costs nothing. Under test it hands out wrappers around the loop's sockets,
// which any goroutine but the loop's may use. The same code then runs on virtual
// time under looptest.Bubble, and on a simulated network under loopsim.World.Bubble.
//
// Goroutines must not touch the loop's state. They reach it with loop.Submit.
package loopstd
