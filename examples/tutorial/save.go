package main

import (
	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
)

// save returns nil once data would survive a loss of power.
func save(t *loop.Task, file string, data []byte) error {
	return loopfs.ReplaceFile(t, file, data, 0o644)
}
