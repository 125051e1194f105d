//go:build !linux

package files

import (
	"os"

	"github.com/tickloop/tickloop/internal/disk"
)

// A pageCache can read nothing here: only Linux has a read that fails instead of waiting for the disk.
type pageCache struct{}

func newPageCache(*os.File, int) pageCache { return pageCache{} }

func (pageCache) refresh()      {}
func (pageCache) forgetOffset() {}

// A nameCache makes no call here: only Linux has such a look-up, too.
type nameCache struct{}

func (nameCache) run(*disk.Call) bool { return false }
