// Package loopnet puts TCP, UDP and Unix sockets, pipes, TLS and name look-ups on a loop.
// This serves a listener from New(l).Listen, a line at a time:
//
//	ln.OnAccept(func(c *loopnet.Conn) {
//		c.SetIdleTimeout(time.Minute)
//		c.OnData(func(data []byte) int {
//			end := bytes.IndexByte(data, '\n') + 1 // zero while the line is incomplete
//			_ = c.Send(bytes.ToUpper(data[:end]))  // a failure reaches OnClose
//			return end
//		})
//		c.OnClose(func(err error) { fmt.Println("idle:", errors.Is(err, loopnet.ErrIdle)) })
//	})
//
// That is callback style, which costs least: the loop calls the function given to
// [Conn.OnData], and [Conn.Send] never waits. In task style, as under [Listener.Serve],
// [Conn], [Listener] and [PacketConn] have the methods of their namesakes in package net.
// The ones that block suspend the running task, so bufio, encoding/json and
// http.ReadRequest work on them.
//
// Networks, addresses, defaults and errors are those of package net. Deadlines
// and timeouts are on the loop's clock.
//
// Write may suspend its task, so never call it under a sync.Mutex that another task
// may want: that task would block the whole loop. A log.Logger that tasks share is
// such a case. The example of [Conn.Send] shows the safe way.
//
// # These types belong to the loop
//
// Every method must be called from the loop's callbacks and tasks. Handing a
// Conn or a Listener to code that uses it from other goroutines, such as
// http.Serve or gRPC, is a data race. Package loopstd gives such code sockets
// that it may use, and [loop.Submit] takes it to the loop's state.
//
// # Errors
//
// Calls return io.EOF, context.Canceled, or a *net.OpError around the errno, net.ErrClosed or
// os.ErrDeadlineExceeded. After a failure has closed a connection, errors match both net.ErrClosed and the
// cause.
//
// A failed write loses no input. The bytes that had arrived still reach Read or OnData, after ResumeReading
// if reading is paused. Then comes the peer's EOF or its reset.
//
// # Real sockets on virtual time
//
// A fake clock stands still while a connect, bytes, an EOF or a datagram is on its way between two of the
// loop's own sockets, to an end that is waiting for it. What has not arrived after 5 s of real time, or 250
// ms for a datagram, counts as lost.
//
// A peer outside the loop has only the clock's grace period to answer, unless the test takes a
// [loop.Loop.Hold]. So do the first moments of a connection to a listener that may be shared: one with
// [WithReusePort], from [Network.FileListener] or after [Listener.File].
package loopnet
