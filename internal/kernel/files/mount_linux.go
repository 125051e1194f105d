package files

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// mountOf returns the ID of the mount that has name, or fd itself if name is empty.
// It returns 0 before Linux 6.8, whose IDs are the first that are never used again.
func mountOf(fd int, name string) uint64 {
	var stat unix.Statx_t
	err := unix.Statx(fd, name, unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_MNT_ID_UNIQUE, &stat)
	if err != nil || stat.Mask&unix.STATX_MNT_ID_UNIQUE == 0 {
		return 0
	}
	return stat.Mnt_id
}

// isLocal reports whether a mount's file system is known to open and describe a cached file
// from memory. Others may ask a server. It uses statmount, since statfs itself would ask.
func isLocal(mountID uint64) bool {
	if mountID == 0 {
		return false
	}
	const superblockBasics = 1 // STATMOUNT_SB_BASIC
	request := struct {
		size, _       uint32
		mountID, mask uint64
	}{size: 24, mountID: mountID, mask: superblockBasics}
	var reply struct {
		_     [24]byte
		magic uint64
		_     [480]byte
	}
	_, _, errno := unix.Syscall6(unix.SYS_STATMOUNT, uintptr(unsafe.Pointer(&request)), uintptr(unsafe.Pointer(&reply)), unsafe.Sizeof(reply), 0, 0, 0)
	switch reply.magic {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC:
		return errno == 0
	}
	return false
}
