package files

import (
	"os"

	"golang.org/x/sys/unix"
)

const (
	aclAttribute = "system.posix_acl_access"
	// maxAttribute is Linux's limit on the size of an extended attribute.
	maxAttribute = 64 << 10
)

// copyACL gives f the access control list of the file from, or none. With such a
// list a mode's group bits are only a mask, so the mode alone could let the group in.
func copyACL(f *os.File, from string) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var acl []byte
	n, err := unix.Lgetxattr(from, aclAttribute, nil)
	if err == nil {
		acl = make([]byte, maxAttribute) // it may grow meanwhile
		n, err = unix.Lgetxattr(from, aclAttribute, acl)
	}
	_ = raw.Control(func(fd uintptr) { // only its opener has f, so it is open
		switch err {
		case nil:
			err = unix.Fsetxattr(int(fd), aclAttribute, acl[:n], 0)
		case unix.ENODATA:
			err = unix.Fremovexattr(int(fd), aclAttribute) // f may have inherited one from its directory
		}
	})
	if err == unix.ENODATA || err == unix.EOPNOTSUPP || err == unix.ENOENT {
		return nil
	}
	return err
}
