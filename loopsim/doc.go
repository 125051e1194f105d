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
//
// # The network
//
// The host "client" is 10.0.0.1, and further hosts follow in order. Each also has 127.0.0.0/8 and ::1, and
// any other address gives ENETUNREACH. Hosts' names and "localhost" resolve, in any letter case, at once and
// with no fault. Port 0 and dials take 32768 to 60999 in turn. EADDRINUSE, dual stack and
// loopnet.WithReusePort work as on Linux. A Unix address makes no file.
//
//   - A dial takes one round trip. It fails with ECONNREFUSED, or with ETIMEDOUT after 127 s. A backlog holds
//     4,096 connections, and further ones are retried.
//   - A stream holds, by the seed, from Linux's default to 1 MiB unread in each direction. That default is
//     144 KiB for TCP and 208 KiB for a Unix stream. A write travels in pieces of up to 16 KiB, and one read
//     in four stops at a seeded place.
//   - A close or a kill aborts a stream that has input unread, and otherwise delivers all that was written.
//     After an abort or a crash, bytes in flight arrive, and those that were lost or stopped by a partition
//     are gone, with all that follows. A crash may also drop the later pieces of a write. A stream that has
//     lost bytes never ends with an EOF. An abort's reset is sent once, and may be lost.
//   - A datagram has up to 65,507 bytes over IPv4. A socket holds 4 MiB unread or, in one world in four, 208
//     KiB, and a host has 64 MiB on the way. Each datagram counts 256 bytes extra, and those beyond are
//     dropped. A dialled socket gets ECONNREFUSED from a closed port.
//   - About half of the messages to a host arrive together with the one before, if their latency allows, as
//     on a busy machine.
//   - TLS is package crypto/tls itself. Certificates are checked against real time.
//
// There is no bandwidth, congestion, fragmentation, broadcast or multicast, and no IPv6 between hosts.
// Adopted sockets, "unixgram" and "unixpacket" fail with errors.ErrUnsupported.
//
// # Disks
//
// A host's disk is empty at first, with "/" as the working directory. It behaves as Linux does for the
// superuser, with a umask of 022 and no links. Bytes never decay or land in the wrong place. After a crash:
//
//   - What was written before the call of a Sync that returned nil is kept. So is a write with O_SYNC that
//     returned nil, with earlier truncations, but not always with earlier writes.
//   - Later writes and truncations are, by the seed, all lost, all kept, cut at any byte, or kept in each
//     512-byte sector as it was after none, some or all of them. The file has its old size, its new size or
//     one between.
//   - What is lost holds its earlier bytes. A lost append leaves the synced bytes of its sector alone, and
//     holds zeros, garbage or bytes that the disk has freed, as on ext4 with data=writeback.
//   - A create, rename or remove is kept or undone, by the seed, until SyncDir of its directory, or Sync of
//     that directory as an open file. A rename is atomic, and between directories needs SyncDir of both.
//   - Changes to one name keep their order, and so do moves of directories to other parents. A directory is
//     removed only after the changes inside it. Other changes of names are independent.
//   - What a failed Sync should have stored may be lost until it is written again, although a Sync of another
//     File succeeds. Reads may go on seeing it, even across a kill, or go back to the older bytes with no
//     crash. A failed SyncDir loses nothing that a later one cannot store.
//
// This joins what several file systems do, so that a daemon which passes depends on none of them. The sources
// are fsync(2), rename(2), and Rebello and others, "Can Applications Recover from fsync Failures?" (USENIX
// ATC 2020).
//
// A file's unsynced writes become durable once they pass twice the disk's size: 1 MiB at least, and 64 MiB at
// most. The oldest removals do when their space is needed, or when more than 64 MiB or 4,096 files wait for a
// SyncDir. ReadFile of 2 GiB or more fails with EFBIG. O_DIRECT needs offsets and lengths in multiples of 512
// and a buffer aligned to 64, and still uses the cache. Traces and the digest have a call's name, path, size
// and error, but not its bytes.
//
// # Time on a host
//
// Code takes no virtual time, so a host that never goes idle stops the clock and meets the step limit.
// Loop.Hold, Loop.KeepAlive and busy checks have no effect, and Loop.Watch is not simulated.
// FakeClock.Advance puts one host ahead of the others until it restarts. Task.Settle waits for the work of
// the present instant on every host.
//
// A loop.Offload job runs on the world's goroutine after 10 µs to 1 ms, so it must not block. Its result
// arrives after another such delay.
//
// A host that stops gets 65,536 turns and about a million file calls, in place of a close timeout.
package loopsim
