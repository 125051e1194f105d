//go:build !linux

package files

import "os"

// A pageCache can read nothing here: only Linux has a read that fails instead of waiting for the disk.
type pageCache struct{}

func newPageCache(*os.File, int) pageCache { return pageCache{} }

func (pageCache) refresh()      {}
func (pageCache) forgetOffset() {}

// A nameCache can read nothing here either.
type nameCache struct{}

func (nameCache) readFile(string) []byte { return nil }
