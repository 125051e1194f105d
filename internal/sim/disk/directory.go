package disk

import (
	"maps"
	"path"
	"slices"

	"github.com/tickloop/tickloop/internal/container"
)

// A directory is the names in a directory.
type directory struct {
	entries        map[string]*inode // what reads see
	durableEntries map[string]*inode

	unsynced []*nameChange          // since its last sync, oldest first
	latest   map[string]*nameChange // the last pending change to each name
}

// An edit gives one name a new inode, or removes it if that is nil.
type edit struct {
	dir  *inode
	name string
	node *inode
}

func (e edit) applyTo(entries *map[string]*inode) {
	switch {
	case e.node == nil:
		delete(*entries, e.name)
	case *entries == nil:
		*entries = map[string]*inode{e.name: e.node}
	default:
		(*entries)[e.name] = e.node
	}
}

// A nameChange is a create, mkdir, remove or rename. A crash keeps or undoes it whole.
type nameChange struct {
	listed      container.Node[*nameChange] // in the disk's pending changes
	version     uint64
	edits       []edit        // two for a rename
	after       []*nameChange // earlier changes, which must be kept if this one is
	syncsNeeded int           // one for each of its directories
	durable     bool

	inRemoved container.Node[*nameChange] // in the disk's removed, once it has freed a file
	freed     int64                       // the space of that file
}

// changeNames makes the edits for reads to see, as one pending change.
func (d *Disk) changeNames(edits ...edit) *nameChange {
	c := &nameChange{version: d.nextVersion(), edits: edits}
	d.pending.Push(&c.listed, c)
	for i, e := range edits {
		dir := e.dir
		if i == 0 || dir != edits[0].dir {
			dir.addUnsynced(c)
			c.syncsNeeded++
		}
		if earlier := dir.latest[e.name]; earlier != nil {
			c.after = append(c.after, earlier)
		}
		if dir.latest == nil {
			dir.latest = map[string]*nameChange{}
		}
		dir.latest[e.name], dir.modified = c, d.host.Now()
		e.applyTo(&dir.entries)
		if e.node != nil {
			e.node.parent = dir
		}
	}
	return c
}

// addUnsynced first drops the changes that have become durable without a sync, if the list is full.
func (dir *directory) addUnsynced(c *nameChange) {
	if len(dir.unsynced) == cap(dir.unsynced) {
		dir.unsynced = slices.DeleteFunc(dir.unsynced, func(c *nameChange) bool { return c.durable })
		dir.unsynced = slices.Grow(dir.unsynced, len(dir.unsynced))
	}
	dir.unsynced = append(dir.unsynced, c)
}

// remove takes away the name of n, which is a file or an empty directory.
func (d *Disk) remove(dir *inode, name string, n *inode) {
	c := d.changeNames(edit{dir, name, nil})
	if n.isDir() {
		// If it were removed while a move out of it was undone, the moved file would be nowhere.
		c.after = slices.AppendSeq(c.after, maps.Values(n.latest))
	}
	d.unlink(n, c)
}

// move renames the entry from, whose node is set, to the entry to, whose node is replaced if it has one.
func (d *Disk) move(from, to edit) {
	c := d.changeNames(edit{from.dir, from.name, nil}, edit{to.dir, to.name, from.node})
	if from.node.isDir() && from.dir != to.dir {
		// Kept out of order, such moves could leave two directories inside each other.
		if d.lastDirMove != nil {
			c.after = append(c.after, d.lastDirMove)
		}
		d.lastDirMove = c
	}
	if to.node != nil {
		d.unlink(to.node, c)
	}
}

func (d *Disk) unlink(n *inode, removal *nameChange) {
	n.removal = removal
	d.freeIfUnused(n)
}

// syncDir counts one sync of dir for each of its changes up to version.
func (d *Disk) syncDir(dir *inode, version uint64) {
	for len(dir.unsynced) > 0 && dir.unsynced[0].version <= version {
		c := dir.unsynced[0]
		dir.unsynced[0], dir.unsynced = nil, dir.unsynced[1:]
		c.syncsNeeded--
		if c.syncsNeeded == 0 {
			d.commit(c)
		}
	}
}

// commit makes c durable, after the changes that it depends on.
func (d *Disk) commit(c *nameChange) {
	if c.durable {
		return
	}
	for _, earlier := range c.after {
		d.commit(earlier)
	}
	for _, e := range c.edits {
		e.applyTo(&e.dir.durableEntries)
		if e.dir.latest[e.name] == c {
			delete(e.dir.latest, e.name)
		}
	}
	c.durable, c.edits, c.after = true, nil, nil
	d.pending.Remove(&c.listed)
	d.removed.Remove(&c.inRemoved)
	d.removedBytes -= c.freed
}

// crashNames commits some of the pending changes, and drops the others.
func (d *Disk) crashNames() {
	if d.pending.Len() == 0 {
		return
	}
	keep := d.drawKeptChanges()
	for c := range d.pending.All() {
		if keep() && !slices.ContainsFunc(c.after, func(earlier *nameChange) bool { return !earlier.durable }) {
			d.commit(c)
		}
	}
	d.pending, d.lastDirMove = container.List[*nameChange]{}, nil
	d.removed, d.removedBytes = container.List[*nameChange]{}, 0
}

// drawKeptChanges returns a function that says, for each pending change in turn,
// whether to keep it. Tossing a coin for each would hardly ever keep all of a long run.
func (d *Disk) drawKeptChanges() func() bool {
	var prefix int
	switch d.rand.IntN(6) {
	case 0: // none is kept
	case 1:
		prefix = d.pending.Len()
	case 2:
		prefix = d.rand.IntN(d.pending.Len() + 1)
	default:
		return func() bool { return d.rand.IntN(2) == 0 }
	}
	return func() bool {
		prefix--
		return prefix >= 0
	}
}

// reload leaves reads seeing only what is durable.
func (dir *directory) reload() {
	dir.entries, dir.unsynced, dir.latest = maps.Clone(dir.durableEntries), nil, nil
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
