// Package loopstd runs goroutine code, such as net/http, gRPC and database
// drivers, on a loop's network and time.
//
// [Run] calls a function on a goroutine of its own, and gives it a [Net] to
// listen and dial with. In production a Net hands out package net's own sockets,
// so it costs nothing. Under test it hands out wrappers: sockets that any goroutine
// may use, and whose bytes pass through the loop's own sockets. The same code
// then runs on virtual time under looptest.Bubble, and on a simulated network
// under loopsim.World.Bubble.
//
// Goroutines must not touch the loop's state. They reach it with loop.Submit.
package loopstd
