// Package loopnet puts TCP, UDP and Unix sockets, pipes, TLS and name look-ups on a loop.
// This serves a listener from New(l).Listen, with a task for each connection:
//
//	return ln.Serve(t, func(t *loop.Task, c *loopnet.Conn) error {
//		name, err := bufio.NewReader(c).ReadString('\n')
//		if err != nil {
//			return err
//		}
//		if err := t.Sleep(time.Hour); err != nil {
//			return err
//		}
//		_, err = fmt.Fprint(c, "hello, ", name)
//		return err
//	})
//
// A connection can be driven in two styles. In task style, [Conn], [Listener]
// and [PacketConn] have the methods of their namesakes in package net, and the
// ones that block suspend the running task, so bufio, encoding/json and
// http.ReadRequest work on them. In callback style, which costs less, the loop
// calls the function given to [Conn.OnData], and [Conn.Send] never waits.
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
package loopnet
