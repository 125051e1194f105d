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
)

// defaultCapacity is the Capacity of a new Disk.
const defaultCapacity = 1 << 30

// A Host is the machine that a Disk is in. It chooses the disk's delays and errors.
type Host interface {
	// Now returns the time for a file's ModTime.
	Now() time.Time
	// DrawSyncLatency returns how long a sync takes.
	DrawSyncLatency() time.Duration
	// DrawError reports whether a write or a sync fails with EIO.
	DrawError() bool
	// CallEnded is told of each call once it has taken effect and has its result.
	CallEnded(*disk.Call)
}

// A Disk is a tree of files and directories. It behaves as Linux does for the
// superuser, with a umask of 022 and no links.
type Disk struct {
	// Capacity bounds the sum of the files' sizes, and may change at any time.
	Capacity int64

	host   Host
	agenda *agenda.Agenda
	rand   *rand.Rand // for what a crash or a failed sync loses
	root   *inode
	used   int64

	version     uint64                      // counts the changes, to files and directories alike
	pending     container.List[*nameChange] // oldest first
	lastDirMove *nameChange
}

// New returns an empty disk.
func New(host Host, a *agenda.Agenda, r *rand.Rand) *Disk {
	d := &Disk{Capacity: defaultCapacity, host: host, agenda: a, rand: r}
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
		n.parent, n.linked = dir, true
		if n.isDir() {
			d.reload(n, path.Join(dirPath, name), report)
			continue
		}
		sizeBefore, syncFailed := n.size(), n.diverged
		if changed := n.crash(d.rand); changed {
			report(Loss{path.Join(dirPath, name), describeLostWrites(syncFailed, sizeBefore, n.size())})
		}
		d.used += n.size()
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
	linked   bool // it has a name
	handles  int
	lockedBy *handle
}

func (d *Disk) newInode(mode fs.FileMode) *inode {
	const umask = 0o022
	n := &inode{mode: mode & (fs.ModeDir | fs.ModePerm) &^ umask, modified: d.host.Now(), linked: true}
	if mode.IsDir() {
		n.directory = new(directory)
	} else {
		n.file = new(file)
	}
	return n
}

// freeIfUnused gives back the space of a file that has no name and is not open.
func (d *Disk) freeIfUnused(n *inode) {
	if !n.linked && n.handles == 0 {
		d.used -= n.size()
	}
}

// write writes as much of p to the file n as there is room for, and returns that length.
func (d *Disk) write(n *inode, p []byte, off int64) int {
	before := n.size()
	p = p[:min(int64(len(p)), max(before+d.room()-off, 0))]
	if len(p) > 0 {
		n.write(p, off, d.nextVersion())
		d.noteModified(n, before)
	}
	return len(p)
}

// truncate sets the size of the file n. The caller has checked that there is room.
func (d *Disk) truncate(n *inode, size int64) {
	before := n.size()
	n.truncate(size, d.nextVersion())
	d.noteModified(n, before)
}

func (d *Disk) noteModified(n *inode, sizeBefore int64) {
	d.used += n.size() - sizeBefore
	n.modified = d.host.Now()
}

// sync makes n's changes up to version durable, or fails with EIO. The changes of a
// directory then stay pending, but a file's are dropped.
func (d *Disk) sync(n *inode, name string, version uint64) error {
	switch {
	case d.host.DrawError():
		if !n.isDir() {
			n.failSync(version, d.rand)
		}
		return pathError("sync", name, syscall.EIO)
	case n.isDir():
		d.syncDir(n, version)
	default:
		n.sync(version)
	}
	return nil
}

func (n *inode) isDir() bool { return n.directory != nil }

func (n *inode) size() int64 {
	if n.isDir() {
		return 0
	}
	return n.cached.size
}

func (n *inode) names() []string { return slices.Sorted(maps.Keys(n.entries)) }

func (n *inode) info(name string) fs.FileInfo { return &fileInfo{name, n.size(), n.mode, n.modified} }

func (n *inode) list() []fs.DirEntry {
	entries := make([]fs.DirEntry, 0, len(n.entries))
	for _, name := range n.names() {
		entries = append(entries, fs.FileInfoToDirEntry(n.entries[name].info(name)))
	}
	return entries
}

type fileInfo struct {
	name     string
	size     int64
	mode     fs.FileMode
	modified time.Time
}

func (i *fileInfo) Name() string       { return i.name }
func (i *fileInfo) Size() int64        { return i.size }
func (i *fileInfo) Mode() fs.FileMode  { return i.mode }
func (i *fileInfo) ModTime() time.Time { return i.modified }
func (i *fileInfo) IsDir() bool        { return i.mode.IsDir() }
func (i *fileInfo) Sys() any           { return nil }
