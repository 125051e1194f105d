package main

import (
	"errors"

	"github.com/tickloop/tickloop/loop"
	"github.com/tickloop/tickloop/loopfs"
)

// save replaces the file in one step, so that a crash cannot leave half of it.
func save(t *loop.Task, file string, data []byte) error {
	f, err := loopfs.Create(t, file+".new")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return loopfs.Rename(t, file+".new", file)
}
