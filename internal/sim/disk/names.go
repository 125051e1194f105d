package disk

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/tickloop/tickloop/internal/disk"
)

// maxReadFile bounds what ReadFile returns, so that a huge hole cannot exhaust the test's memory.
const maxReadFile = 1<<31 - 1

// A sessionFS is a Session as the calls that take a name see it. Where several
// errors apply, it returns the one that package os does on Linux.
type sessionFS Session

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

func (s *sessionFS) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	if flag&os.O_CREATE != 0 && flag&syscall.O_DIRECTORY != 0 {
		s.disk.host.Advise(name, adviceCreateDirectory)
		return nil, pathError("open", name, syscall.EINVAL)
	}
	n, err := s.disk.open(name, flag, perm)
	if err != nil {
		return nil, pathError("open", name, err)
	}
	return newHandle((*Session)(s), n, name, flag), nil
}

func (d *Disk) open(name string, flag int, perm fs.FileMode) (*inode, error) {
	at, err := d.locate(name)
	if err != nil {
		return nil, err
	}
	create := flag&os.O_CREATE != 0
	if create && at.trailingSlash && at.isEntry() {
		return nil, syscall.EISDIR
	}
	switch n, err := at.existing(); {
	case err == syscall.ENOENT && create:
		return d.create(at, perm&fs.ModePerm), nil
	case err != nil:
		return nil, err
	case create && flag&os.O_EXCL != 0:
		return nil, syscall.EEXIST
	case n.isDir() && flag&(os.O_WRONLY|os.O_RDWR|os.O_CREATE|os.O_TRUNC) != 0:
		return nil, syscall.EISDIR
	case !n.isDir() && flag&syscall.O_DIRECTORY != 0:
		return nil, syscall.ENOTDIR
	default:
		if flag&os.O_TRUNC != 0 {
			d.truncate(n, 0)
		}
		return n, nil
	}
}

func (d *Disk) create(at location, mode fs.FileMode) *inode {
	n := d.newInode(mode)
	d.changeNames(edit{at.dir, at.name, n})
	return n
}

func (s *sessionFS) ReadFile(name string) ([]byte, error) {
	n, err := s.disk.find(name)
	if err != nil {
		return nil, pathError("open", name, err)
	}
	if n.isDir() {
		return nil, pathError("read", name, syscall.EISDIR)
	}
	if n.size() > maxReadFile {
		return nil, pathError("read", name, syscall.EFBIG)
	}
	data := make([]byte, n.size())
	_, err = s.disk.read(n, name, data, 0)
	return data, err
}

func (s *sessionFS) Mkdir(name string, perm fs.FileMode) error {
	return pathError("mkdir", name, s.disk.mkdir(name, perm))
}

func (d *Disk) mkdir(name string, perm fs.FileMode) error {
	at, err := d.locate(name)
	if err != nil {
		return err
	}
	switch n, err := at.lookUp(); {
	case err != nil:
		return err
	case n != nil:
		return syscall.EEXIST
	}
	d.create(at, fs.ModeDir|perm)
	return nil
}

func (s *sessionFS) ReadDir(name string) ([]fs.DirEntry, error) {
	dir, err := s.disk.open(name, syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, pathError("open", name, err)
	}
	return dir.list(), nil
}

func (s *sessionFS) SyncDir(name string) error {
	dir, err := s.disk.open(name, syscall.O_DIRECTORY, 0)
	if err != nil {
		return pathError("open", name, err)
	}
	return s.disk.sync(dir, name, s.syncVersion)
}

func (s *sessionFS) Stat(name string) (fs.FileInfo, error) {
	n, err := s.disk.find(name)
	if err != nil {
		return nil, pathError("stat", name, err)
	}
	return n.info(path.Base(name)), nil
}

// Lstat is Stat, since there are no links.
func (s *sessionFS) Lstat(name string) (fs.FileInfo, error) { return s.Stat(name) }

func (s *sessionFS) Readlink(name string) (string, error) {
	_, err := s.disk.find(name)
	return "", pathError("readlink", name, cmp.Or[error](err, syscall.EINVAL))
}

func (s *sessionFS) Remove(name string) error {
	return pathError("remove", name, s.disk.removePath(name))
}

func (d *Disk) removePath(name string) error {
	at, err := d.locate(name)
	if err != nil {
		return err
	}
	switch n, err := at.existing(); {
	case err != nil:
		return err
	case at.name == "":
		return syscall.EBUSY
	case at.name == ".":
		return syscall.EINVAL
	case at.name == ".." || n.isDir() && len(n.entries) > 0:
		return syscall.ENOTEMPTY
	default:
		d.remove(at.dir, at.name, n)
		return nil
	}
}

func (s *sessionFS) Rename(from, to string) error {
	err := s.disk.checkRenameOntoDir(from, to)
	if err == nil {
		err = s.disk.rename(from, to)
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

// checkRenameOntoDir is the check that os.Rename makes before the system call: it never replaces a directory.
func (d *Disk) checkRenameOntoDir(from, to string) error {
	if target, _ := d.find(to); target == nil || !target.isDir() {
		return nil
	} else if source, err := d.find(from); err != nil {
		return err
	} else if from == to || source != target {
		return syscall.EEXIST
	}
	return nil
}

func (d *Disk) rename(fromPath, toPath string) error {
	from, fromErr := d.locate(fromPath)
	to, toErr := d.locate(toPath)
	if toErr == syscall.EINVAL { // package syscall rejects a NUL byte before the kernel sees either path
		return toErr
	} else if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	source, sourceErr := from.lookUp()
	target, targetErr := to.lookUp()
	switch {
	case !from.isEntry() || !to.isEntry():
		return syscall.EBUSY
	case source == nil:
		return cmp.Or[error](sourceErr, syscall.ENOENT)
	case targetErr != nil:
		return targetErr
	case !source.isDir() && (from.trailingSlash || to.trailingSlash):
		return syscall.ENOTDIR
	case source.contains(to.dir):
		return syscall.EINVAL
	case source == target:
		return nil
	case source.isDir() && target != nil:
		return syscall.ENOTDIR
	}
	d.move(edit{from.dir, from.name, source}, edit{to.dir, to.name, target})
	return nil
}

// These are Linux's limits, in bytes.
const (
	maxName = 255
	maxPath = 4095
)

// A location is a path whose last element has yet to be looked up.
type location struct {
	dir           *inode
	name          string // empty for the root
	trailingSlash bool
}

// locate walks a path, from the root, as far as its last element.
func (d *Disk) locate(path string) (location, error) {
	switch {
	case strings.ContainsRune(path, 0):
		return location{}, syscall.EINVAL
	case path == "":
		return location{}, syscall.ENOENT
	case len(path) > maxPath:
		return location{}, syscall.ENAMETOOLONG
	}
	at := location{dir: d.root, trailingSlash: strings.HasSuffix(path, "/")}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" {
			continue
		}
		dir, err := at.existing()
		if err != nil {
			return location{}, err
		}
		if !dir.isDir() {
			return location{}, syscall.ENOTDIR
		}
		at.dir, at.name = dir, name
	}
	return at, nil
}

// isEntry reports whether the last element is a name that a directory can hold.
func (at location) isEntry() bool { return at.name != "" && at.name != "." && at.name != ".." }

// lookUp returns what is at the location, or nil if nothing is.
func (at location) lookUp() (*inode, error) {
	switch {
	case at.name == "..":
		return at.dir.parent, nil
	case !at.isEntry():
		return at.dir, nil
	case len(at.name) > maxName:
		return nil, syscall.ENAMETOOLONG
	default:
		return at.dir.entries[at.name], nil
	}
}

// existing is lookUp for something that must exist, and be a directory if a slash follows it.
func (at location) existing() (*inode, error) {
	switch n, err := at.lookUp(); {
	case err != nil:
		return nil, err
	case n == nil:
		return nil, syscall.ENOENT
	case at.trailingSlash && !n.isDir():
		return nil, syscall.ENOTDIR
	default:
		return n, nil
	}
}

func (d *Disk) find(path string) (*inode, error) {
	at, err := d.locate(path)
	if err != nil {
		return nil, err
	}
	return at.existing()
}

// contains reports whether other is the directory n, or lies below it.
func (n *inode) contains(other *inode) bool {
	for other != n && other.parent != other {
		other = other.parent
	}
	return other == n
}
