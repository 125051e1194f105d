package disk

import (
	"io/fs"
	"maps"
	"slices"
	"syscall"
	"time"
)

// An inode is a file or a directory. Exactly one of those two fields is set.
type inode struct {
	*file
	*directory
	mode     fs.FileMode
	modified time.Time
	parent   *inode
	linked   bool // it has a name
	handles  int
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
	if p = p[:min(int64(len(p)), max(before+d.room()-off, 0))]; len(p) > 0 {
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
