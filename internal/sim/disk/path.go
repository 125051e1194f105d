package disk

import (
	"strings"
	"syscall"
)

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
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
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
