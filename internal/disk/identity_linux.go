package disk

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func identityOf(info fs.FileInfo) identity { return fromStat(info.Sys().(*syscall.Stat_t)) }

// statIdentity returns the identity of the file at path. It avoids os.Stat, whose result is
// allocated. It is called on nearly every request to a block with many tenants.
func statIdentity(path string) (identity, error) {
	var stat syscall.Stat_t
	err := syscall.Stat(path, &stat)
	return fromStat(&stat), err
}

// fromStat returns an identity that includes the inode's change time, which "cp -p" and
// rsync cannot set back.
func fromStat(stat *syscall.Stat_t) identity {
	device := uint64(stat.Dev) //nolint:unconvert // its size depends on the processor
	return identity{size: stat.Size, modified: stat.Mtim.Nano(), changed: stat.Ctim.Nano(), device: device, inode: stat.Ino}
}

// isLocal reports whether f is on a file system that is known to need no server. That
// rules out NFS, SMB, Ceph and everything that is mounted with FUSE.
func isLocal(f *os.File) bool {
	const zfsMagic = 0x2fc12fc1 // ZFS is not part of the kernel, so package unix lacks it.
	var stat unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &stat) != nil {
		return false
	}
	switch uint32(stat.Type) { //nolint:gosec // the field is signed, and its size depends on the processor
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, zfsMagic,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return true
	}
	return false
}
