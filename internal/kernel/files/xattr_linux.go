package files

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	aclAttribute = "system.posix_acl_access"
	// maxAttribute is Linux's limit on the size of an extended attribute, and of a list of their names.
	maxAttribute = 64 << 10
)

// copyAttributes gives f the user attributes and security label of the file from, and its access control
// list or none. With such a list a mode's group bits are only a mask, so the mode alone could let the group in.
func copyAttributes(f *os.File, from string) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	_ = raw.Control(func(fd uintptr) { // only its opener has f, so it is open
		err = copyUserAndLabel(int(fd), from)
		if err == nil {
			err = copyACL(int(fd), from) // last, as it may take away the right to set the others
		}
	})
	return err
}

// copyUserAndLabel leaves the other attributes, which vouch for the old contents, or are a file system's record of the old inode.
func copyUserAndLabel(fd int, from string) error {
	names, err := readSized(func(buf []byte) (int, error) { return unix.Llistxattr(from, buf) })
	if err != nil {
		return unlessAbsent(err)
	}
	for name := range strings.SplitSeq(string(names), "\x00") {
		switch {
		case strings.HasPrefix(name, "user."):
			err = copyAttribute(fd, from, name)
		case name == "security.selinux" || name == "security.SMACK64":
			err = copyAttribute(fd, from, name)
			if errors.Is(err, fs.ErrPermission) { // then the policy chooses the label
				err = nil
			}
		}
		if unlessAbsent(err) != nil {
			return err
		}
	}
	return nil
}

func copyACL(fd int, from string) error {
	err := copyAttribute(fd, from, aclAttribute)
	if err == unix.ENODATA {
		err = unix.Fremovexattr(fd, aclAttribute) // the file may have inherited one from its directory
	}
	return unlessAbsent(err)
}

func copyAttribute(fd int, from, name string) error {
	value, err := readSized(func(buf []byte) (int, error) { return unix.Lgetxattr(from, name, buf) })
	if err != nil {
		return err
	}
	return unix.Fsetxattr(fd, name, value, 0)
}

// readSized returns what read puts in a buffer. Given none, read returns the size that it needs.
func readSized(read func(buf []byte) (int, error)) ([]byte, error) {
	if n, err := read(nil); err != nil || n == 0 {
		return nil, err
	}
	buf := make([]byte, maxAttribute) // it may grow meanwhile
	n, err := read(buf)
	return buf[:max(n, 0)], err
}

// unlessAbsent returns err, unless that only says that there was nothing to copy.
func unlessAbsent(err error) error {
	if err == unix.ENODATA || err == unix.EOPNOTSUPP || err == unix.ENOENT {
		return nil
	}
	return err
}
