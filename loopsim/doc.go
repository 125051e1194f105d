// Package loopsim runs unchanged daemons on simulated networks and disks, in
// virtual time, and replays any run from its seed.
//
//	w := loopsim.New(1)
//	w.SetLatency(10*time.Millisecond, 10*time.Millisecond)
//	w.Host("server", echoServer)
//
//	err := w.Run(func(t *loop.Task, n *loopnet.Network) error {
//		c, err := n.Dial(t, "tcp", "server:7")
//		if err != nil {
//			return err
//		}
//		w.Partition("client", "server")
//		t.Loop().CallLater(time.Minute, func() { w.Heal("client", "server") })
//
//		start := t.Loop().Now()
//		fmt.Fprintln(c, "hello")
//		reply, err := bufio.NewReader(c).ReadString('\n')
//		fmt.Printf("%q after %v\n", reply, t.Loop().Since(start))
//		return err
//	})
//
// A [World] has hosts. Each is an ordinary loop.Loop, whose loopnet sockets and
// loopfs files are simulated. The world steps them all on one goroutine, one turn
// at a time, and moves their clocks together when every host is idle. The seed
// decides which host steps first, how long each message takes, which are lost, how
// streams are cut into reads, and what a disk keeps in a crash.
//
// A script on the host "client" plays the user. It can cause partitions, stalls and
// crashes one by one, or let [World.Storm] choose them. [Explore] and [Fuzz] run a
// test under many seeds. When one fails they find the few faults that it needs, and
// print the command that replays it.
//
// A run replays only if the code in it takes its time from the loop and its random
// numbers from Loop.Rand or [World.Rand], starts no goroutine, and lets no map's
// order decide what it does. For goroutine code, see [World.Bubble]. Child processes
// are not simulated.
package loopsim
