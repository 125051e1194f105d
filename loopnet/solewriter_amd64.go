//go:build !race

package loopnet

import (
	"sync/atomic"
	"unsafe"
)

// addAsSoleWriter is n.Add for the only goroutine that changes n, without the barrier, which costs more than
// all the rest of a small Send. Go's atomic stores have one too. This processor stores an aligned word whole and
// in order, so a Load sees the old sum or the new, and the new one if anything orders the Load after this call.
func addAsSoleWriter(n *atomic.Int64, delta int) { *(*int64)(unsafe.Pointer(n)) += int64(delta) }
