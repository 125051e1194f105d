// Package kqueue is a stand-in for kqueue(2) and for the sockets of the BSDs, written on
// Linux's own calls, so that the code for those systems can be tested where there is no BSD kernel.
//
// "make kqueue" builds the FreeBSD files of the poller and of internal/kernel/network with
// this package's calls in the place of the system's, through the go command's -overlay flag.
// That code knows nothing of it. Sockets of package net stay Linux's.
//
// # The queue
//
// It has the read and write filters, level-triggered. Beside what the manuals
// promise, it regularly does what real systems are known to:
//
//   - A wait fails with ETIMEDOUT (macOS; Go issue 59679).
//   - A timeout of more than 1e8 seconds fails with EINVAL (macOS).
//   - Adding the write filter to a pipe with no reader succeeds (macOS), fails with
//     EPIPE (FreeBSD), or fails with EBADF (NetBSD), each in its turn.
//
// # Sockets
//
// These are the differences from Linux that were seen on FreeBSD 12.3:
//
//   - TCP and UDP writes, shutdowns and closes take effect after the call has returned.
//   - A Unix stream holds 8 KiB.
//   - A full Unix datagram receiver gives ENOBUFS, and its sender stays writable.
//   - A read into an empty buffer returns at once.
//   - FIONREAD on a pipe's write end gives zero.
//   - A write after a reset gives EPIPE. The read gets ECONNRESET, even in the place of an EOF.
//
// Connecting is not delayed. The silent EOF of a named FIFO on macOS is injected by
// a test of internal/kernel/network.
package kqueue
