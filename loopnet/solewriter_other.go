//go:build !amd64 || race

package loopnet

import "sync/atomic"

// addAsSoleWriter is n.Add for the only goroutine that changes n.
func addAsSoleWriter(n *atomic.Int64, delta int) { n.Store(n.Load() + int64(delta)) }
