// Package disk is a simulated host's disk. It is a world's side of internal/disk.
//
// A Disk keeps two versions of everything: what reads see, and what is durable. The
// changes between them are pending until a sync, and a crash draws which of them
// survive. Each process of the host uses the Disk through a Session of its own.
package disk

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/tickloop/tickloop/internal/container"
	"github.com/tickloop/tickloop/internal/disk"
	"github.com/tickloop/tickloop/internal/sim/agenda"
	"github.com/tickloop/tickloop/internal/sim/trace"
)

// defaultCapacity is the Capacity of a new Disk.
const defaultCapacity = 1 << 30

// A CallKind is a group of the calls that can fail with EIO.
type CallKind uint8

// The kinds of call.
const (
	Storing CallKind = iota // writes and syncs
	Other                   // reads, truncations, and calls on names
)

// A Host is the machine that a Disk is in. It chooses the disk's delays and errors.
type Host interface {
	// Now returns the time for a file's ModTime.
	Now() time.Time
	// DrawSyncLatency returns how long a sync takes.
	DrawSyncLatency() time.Duration
	// DrawError reports whether a call fails with EIO.
	DrawError(CallKind) bool
	// Running reports whether the world goes on. The end of a world cuts no write short.
	Running() bool
	// LongWriteBegan is told of a write that a kill could cut short, before it takes effect.
	LongWriteBegan()
	// Advise is told of a hazard that the file at path has met.
	Advise(path string, advice trace.Advice)
	// CallEnded is told of each call once it has taken effect and has its result.
	CallEnded(*disk.Call)
}

// A Disk is a tree of files and directories. It behaves as Linux does for the
// superuser, with a umask of 022 and no links.
type Disk struct {
	// Capacity bounds the space that the files take, without their holes, and may change at any time.
	Capacity int64

	host       Host
	agenda     *agenda.Agenda
	rand       *rand.Rand // for what a crash or a failed sync loses
	root       *inode
	used       int64
	spare      container.FreeList[*page]
	freed      freedBlocks
	lastNumber uint64 // of an inode

	version     uint64                      // counts the changes, to files and directories alike
	pending     container.List[*nameChange] // oldest first
	lastDirMove *nameChange

	removed      container.List[*nameChange] // those of pending that have freed a file
	removedBytes int64
}

// New returns an empty disk. Disks with different IDs have no inode number in common.
func New(host Host, id int32, a *agenda.Agenda, r *rand.Rand) *Disk {
	d := &Disk{Capacity: defaultCapacity, host: host, agenda: a, rand: r, lastNumber: uint64(id) << 40}
	d.freed.slots.spare = &d.spare
	d.root = d.newInode(fs.ModeDir | 0o755)
	d.root.parent = d.root
	return d
}

// Crash cuts the power, and reports what that loses. The disk's Session must have ended.
func (d *Disk) Crash(report func(Loss)) {
	d.crashNames()
	d.used = 0
	d.reload(d.root, "/", report)
}

// reload makes what reads see of dir, which is at dirPath, and of all below it, equal to what survived.
func (d *Disk) reload(dir *inode, dirPath string, report func(Loss)) {
	dir.reportNames(dirPath, report)
	dir.reload()
	for _, name := range dir.names() {
		n := dir.entries[name]
		n.parent, n.removal = dir, nil
		if n.isDir() {
			d.reload(n, path.Join(dirPath, name), report)
			continue
		}
		sizeBefore, syncFailed := n.size(), n.diverged
		if changed, how := n.crash(d.rand); changed {
			how.advise(d.host, path.Join(dirPath, name))
			report(Loss{path.Join(dirPath, name), describeLostWrites(syncFailed, sizeBefore, n.size())})
		}
		d.used += n.allocated()
	}
}

func (d *Disk) nextVersion() uint64 {
	d.version++
	return d.version
}

// room returns how many bytes the files may still grow by.
func (d *Disk) room() int64 { return max(d.Capacity-d.used, 0) }

// A Loss is one difference between what reads saw before a crash and what they see after it.
type Loss struct {
	Path string
	What string // the rest of a sentence that begins with Path
}

// An inode is a file or a directory. Exactly one of those two fields is set.
type inode struct {
	*file
	*directory
	mode     fs.FileMode
	modified time.Time
	parent   *inode
	number   uint64
	removal  *nameChange // what took away its name; nil while it has one
	handles  int
	lockedBy *handle
}

func (d *Disk) newInode(mode fs.FileMode) *inode {
	const umask = 0o022
	d.lastNumber++
	n := &inode{mode: mode & (fs.ModeDir | fs.ModePerm) &^ umask, modified: d.host.Now(), number: d.lastNumber}
	if mode.IsDir() {
		n.directory = new(directory)
	} else {
		n.file = &file{cached: content{spare: &d.spare}, durable: content{spare: &d.spare}, freed: &d.freed}
	}
	return n
}

// write writes as much of p to the file n as there is room for, and returns that length.
func (d *Disk) write(n *inode, p []byte, off int64) int {
	before := n.allocated()
	p = p[:n.cached.fit(p, off, d.room())]
	if len(p) > 0 {
		d.writeBackIfDue(n)
		n.write(p, off, d.nextVersion())
		d.noteModified(n, before)
	}
	return len(p)
}

// truncate sets the size of the file n. Growing it takes no space.
func (d *Disk) truncate(n *inode, size int64) {
	before := n.allocated()
	d.writeBackIfDue(n)
	n.truncate(size, d.nextVersion())
	d.noteModified(n, before)
}

// A file's pending changes are bounded by twice the disk's capacity, and within these limits.
const (
	minPendingLimit = 1 << 20
	maxPendingLimit = 64 << 20
)

// writeBackIfDue makes too many pending changes durable, as when a kernel writes back dirty pages.
func (d *Disk) writeBackIfDue(n *inode) {
	if n.pendingBytes > max(2*min(d.Capacity, maxPendingLimit/2), minPendingLimit) {
		n.sync(d.version)
	}
}

func (d *Disk) noteModified(n *inode, allocatedBefore int64) {
	d.used += n.allocated() - allocatedBefore
	d.reclaim()
	n.modified = d.host.Now()
}

// read is ReadAt for the file n, whose pages may be evicted first.
func (d *Disk) read(n *inode, name string, p []byte, off int64) (int, error) {
	if n.evictable && d.rand.IntN(2) == 0 {
		before := n.allocated()
		if changed := n.evict(); changed {
			d.host.Advise(name, adviceEvicted)
		}
		d.used += n.allocated() - before
	}
	return n.cached.ReadAt(p, off)
}

// sync makes n's changes up to version durable, or fails with EIO. The changes of a
// directory then stay pending, but a file's are dropped.
func (d *Disk) sync(n *inode, name string, version uint64) error {
	switch failed := d.host.DrawError(Storing); {
	case failed && n.isDir():
		return pathError("sync", name, syscall.EIO)
	case failed:
		n.failSync(version, d.rand).advise(d.host, name)
		return d.noteFailedSync(n, name)
	case n.isDir():
		d.syncDir(n, version)
	default:
		n.sync(version)
	}
	return nil
}

// syncWrite is sync for the one write to the file n that has a version.
func (d *Disk) syncWrite(n *inode, name string, version uint64) error {
	if d.host.DrawError(Storing) {
		n.failSyncWrite(version, d.rand)
		return d.noteFailedSync(n, name)
	}
	n.syncWrite(version)
	return nil
}

// noteFailedSync returns the sync's error. Half of the time the pages stay cached
// until a crash, which misleads a daemon in another way than losing them does.
func (d *Disk) noteFailedSync(n *inode, name string) error {
	n.evictable = n.diverged && d.rand.IntN(2) == 0
	d.host.Advise(name, adviceFailedSync)
	return pathError("sync", name, syscall.EIO)
}

func (n *inode) isDir() bool { return n.directory != nil }

func (n *inode) size() int64 {
	if n.isDir() {
		return 0
	}
	return n.cached.size
}

// allocated returns the space that n takes on the disk.
func (n *inode) allocated() int64 {
	if n.isDir() {
		return 0
	}
	return n.cached.allocated
}

func (n *inode) names() []string { return slices.Sorted(maps.Keys(n.entries)) }

func (n *inode) list() []fs.DirEntry {
	entries := make([]fs.DirEntry, 0, len(n.entries))
	for _, name := range n.names() {
		entries = append(entries, fs.FileInfoToDirEntry(n.entries[name].info(name)))
	}
	return entries
}
