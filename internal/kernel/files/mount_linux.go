package files

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// describe asks only for what the kernel has in memory, even on a network file system.
// It fails before Linux 6.8, whose mount IDs are the first that are never used again.
func describe(fd int, stat *unix.Statx_t) bool {
	const wanted = unix.STATX_TYPE | unix.STATX_SIZE | unix.STATX_MNT_ID_UNIQUE
	return unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, wanted, stat) == nil && stat.Mask&wanted == wanted
}

// isLocal reports whether a mount's file system is known to open and describe a cached file from
// memory. Others may ask a server. It uses statmount, since statfs itself would ask.
func isLocal(mountID uint64) bool {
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

// maxKnownMounts bounds a mountTable, which starts again when it is full.
const maxKnownMounts = 256

// A mountTable remembers the answers of isLocal.
type mountTable map[uint64]bool

func (t *mountTable) isLocal(mountID uint64) bool {
	local, known := (*t)[mountID]
	if !known {
		if *t == nil || len(*t) == maxKnownMounts {
			*t = mountTable{}
		}
		local = isLocal(mountID)
		(*t)[mountID] = local
	}
	return local
}
