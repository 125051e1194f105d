package loopfs_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/tickloop/tickloop/internal/testutil"
	"github.com/tickloop/tickloop/loop"
)

func TestReplaceFileKeepsTheAccessControlList(t *testing.T) {
	const access, inherited = "system.posix_acl_access", "system.posix_acl_default"
	// After the version, each entry has a tag, permissions and an ID, in little-endian order.
	const acl = "\x02\x00\x00\x00" +
		"\x01\x00\x06\x00\xff\xff\xff\xff" + // user::rw-
		"\x02\x00\x06\x00\x0c\x00\x00\x00" + // user:12:rw-
		"\x04\x00\x00\x00\xff\xff\xff\xff" + // group::---
		"\x10\x00\x06\x00\xff\xff\xff\xff" + // mask::rw-
		"\x20\x00\x00\x00\xff\xff\xff\xff" // other::---
	probe := t.TempDir()
	if err := syscall.Setxattr(probe, inherited, []byte(acl), 0); err != nil {
		t.Skip("the file system has no access control lists:", err)
	}
	onRealDisk(t, func(task *loop.Task) {
		testutil.Check(t, os.WriteFile("with", nil, 0o600))
		testutil.Check(t, os.WriteFile("without", nil, 0o640))
		testutil.Check(t, syscall.Setxattr("with", access, []byte(acl), 0))
		got := make([]byte, 100)

		testutil.Check(t, replacing("with", "x")(task))
		testutil.Equal(t, string(got[:testutil.Must(syscall.Getxattr("with", access, got))]), acl)

		testutil.Check(t, syscall.Setxattr(".", inherited, []byte(acl), 0))
		testutil.Check(t, replacing("without", "x")(task))
		testutil.ErrorIs(t, testutil.Second(syscall.Getxattr("without", access, got)), syscall.ENODATA)
	})
}

func TestReplaceFileKeepsExtendedAttributes(t *testing.T) {
	if err := syscall.Setxattr(t.TempDir(), "user.probe", nil, 0); err != nil {
		t.Skip("the file system has no extended attributes:", err)
	}
	attributes := map[string]string{"user.origin": "backup\x00set", "user.empty": ""}
	onRealDisk(t, func(task *loop.Task) {
		testutil.Check(t, os.WriteFile("f", nil, 0o600))
		for name, value := range attributes {
			testutil.Check(t, syscall.Setxattr("f", name, []byte(value), 0))
		}
		testutil.Check(t, os.Chmod("f", 0o400))
		testutil.Check(t, replacing("f", "x")(task))
		for name, value := range attributes {
			got := make([]byte, 100)
			n, err := syscall.Getxattr("f", name, got)
			testutil.Check(t, err)
			testutil.Equal(t, string(got[:max(n, 0)]), value)
		}
	})
}
