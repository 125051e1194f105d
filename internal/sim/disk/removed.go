package disk

// A removed file is kept in memory while a crash could undo its removal. A file system
// commits its journal when it needs such space, and from time to time. So does a Disk,
// when the removed files no longer fit on it or pass one of these limits.
const (
	maxRemovedFiles = 1 << 12
	maxRemovedBytes = 64 << 20
)

// freeIfUnused gives back the space of a file that has no name and is not open.
func (d *Disk) freeIfUnused(n *inode) {
	if n.removal == nil || n.handles > 0 {
		return
	}
	d.used -= n.allocated()
	if !n.isDir() {
		d.freed.add(&n.durable, 0)
	}
	if c := n.removal; !c.durable {
		if !n.isDir() { // it may have been truncated, and still have its earlier bytes
			c.freed = max(n.cached.allocated, n.durable.allocated, n.pendingBytes)
		}
		d.removed.Push(&c.inRemoved, c)
		d.removedBytes += c.freed
		d.reclaim()
	}
}

// reclaim makes the oldest removals durable, until the others are within their limits.
func (d *Disk) reclaim() {
	for d.removedBytes > d.room() || d.removed.Len() > maxRemovedFiles || d.removed.Len() > 1 && d.removedBytes > maxRemovedBytes {
		d.commit(d.removed.Front().Value)
	}
}
