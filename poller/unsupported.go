//go:build !(linux || darwin || dragonfly || freebsd || netbsd || openbsd)

package poller

// Every other package depends on this one, so the build stops here, with this one error.
const _ int = "Tickloop needs epoll or kqueue: Linux, macOS or a BSD"
