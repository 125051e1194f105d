//go:build linux || freebsd || netbsd || dragonfly

package disk

import "syscall"

const openDirect = syscall.O_DIRECT
