// Package loopsim runs unchanged daemons on a simulated network, in virtual
// time, and replays any run from its seed.
//
// A [World] has hosts. Each is an ordinary loop.Loop with a *loopnet.Network
// whose sockets are simulated. The world steps them all on one goroutine, one
// turn at a time, and moves their clocks together when every host is idle. The
// seed decides which host steps first, how long each message takes, which are
// lost, and how streams are cut into reads. A script on the host "client" plays
// the user, and causes partitions, stalls and crashes. [Explore] runs a test
// under many seeds, and prints the command that replays one that fails.
//
// A run replays only if the code in it takes its time from the loop, its random
// numbers from Loop.Rand or [World.Rand], starts no goroutine, and lets no map's
// order decide what it does. Files and child processes are not simulated.
package loopsim
