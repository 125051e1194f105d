package disk

import (
	"io"
	"io/fs"
	"path"
	"strings"
	"syscall"
)

// A snapshot is a copy of a tree, as reads saw it.
type snapshot struct{ root *inode }

// Snapshot returns a read-only copy of what reads would see now. Holes take no memory in it.
func (d *Disk) Snapshot() fs.FS { return snapshot{d.root.clone()} }

func (n *inode) clone() *inode {
	copied := &inode{mode: n.mode, modified: n.modified, number: n.number}
	if !n.isDir() {
		copied.file = &file{cached: n.cached.clone()}
		return copied
	}
	copied.directory = &directory{entries: make(map[string]*inode, len(n.entries))}
	for name, child := range n.entries {
		copied.entries[name] = child.clone()
	}
	return copied
}

func (s snapshot) Open(name string) (fs.File, error) {
	if !fs.ValidPath(name) {
		return nil, pathError("open", name, fs.ErrInvalid)
	}
	n := s.root
	for element := range strings.SplitSeq(name, "/") {
		if element == "." { // only as the whole name
			break
		}
		if !n.isDir() || n.entries[element] == nil {
			return nil, pathError("open", name, syscall.ENOENT)
		}
		n = n.entries[element]
	}
	opened := snapshotEntry{name, n.info(path.Base(name))}
	if n.isDir() {
		return &snapshotDir{opened, n.list()}, nil
	}
	return snapshotFile{opened, io.NewSectionReader(&n.cached, 0, n.size())}, nil
}

// A snapshotEntry is what the open files and directories of a snapshot have in common.
type snapshotEntry struct {
	name string
	info fs.FileInfo
}

func (e snapshotEntry) Stat() (fs.FileInfo, error) { return e.info, nil }
func (snapshotEntry) Close() error                 { return nil }

type snapshotFile struct {
	snapshotEntry
	*io.SectionReader
}

type snapshotDir struct {
	snapshotEntry
	unread []fs.DirEntry
}

func (d *snapshotDir) Read([]byte) (int, error) { return 0, pathError("read", d.name, syscall.EISDIR) }

func (d *snapshotDir) ReadDir(n int) ([]fs.DirEntry, error) {
	if n > 0 && len(d.unread) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(d.unread) {
		n = len(d.unread)
	}
	entries := d.unread[:n:n]
	d.unread = d.unread[n:]
	return entries, nil
}
