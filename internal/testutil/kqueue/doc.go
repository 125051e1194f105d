// Package kqueue is a stand-in for kqueue(2), written on Linux's ppoll, so that
// the poller's kqueue back end can be tested where there is no BSD kernel.
//
// "make kqueue" builds poller/kqueue.go with this package in the place of package
// unix, through the go command's -overlay flag. The poller knows nothing of it.
//
// It has the read and write filters, level-triggered. Beside what the manuals
// promise, it regularly does what real systems are known to:
//
//   - A wait fails with ETIMEDOUT (macOS; Go issue 59679).
//   - A timeout of more than 1e8 seconds fails with EINVAL (macOS).
//   - Adding the write filter to a pipe with no reader succeeds (macOS), fails with
//     EPIPE (FreeBSD), or fails with EBADF (NetBSD), each in its turn.
//
// Two faults of macOS are handled above the poller, and are injected by tests there: the silent
// EOF of a named FIFO (package sock), and ENOBUFS from a full Unix datagram socket (package loopnet).
package kqueue
