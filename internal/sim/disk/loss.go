package disk

import (
	"fmt"
	"maps"
	"path"
	"slices"
)

// A Loss is one difference between what reads saw before a crash and what they see after it.
type Loss struct {
	Path string
	What string // the rest of a sentence that begins with Path
}

// reportNames reports each name in dir, which is at dirPath, that reload is about to change.
func (dir *directory) reportNames(dirPath string, report func(Loss)) {
	if maps.Equal(dir.entries, dir.durableEntries) {
		return
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(dir.entries)), maps.Keys(dir.durableEntries))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		var what string
		switch before, after := dir.entries[name], dir.durableEntries[name]; {
		case before == after:
			continue
		case after == nil:
			what = "is gone: its name was not synced"
		case before == nil:
			what = "is back: its removal was not synced"
		default:
			what = "is an older file: its replacement was not synced"
		}
		report(Loss{path.Join(dirPath, name), what})
	}
}

func describeLostWrites(syncFailed bool, sizeBefore, sizeAfter int64) string {
	cause := "that were not synced"
	if syncFailed {
		cause = "after a failed sync"
	}
	return fmt.Sprintf("lost writes %s: it had %d B, and has %d B", cause, sizeBefore, sizeAfter)
}
