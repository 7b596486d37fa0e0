package disk

import (
	"io/fs"
	"syscall"
)

// identityOf returns an identity that includes the inode's change time, which "cp -p" and
// rsync cannot set back.
func identityOf(info fs.FileInfo) identity {
	stat := info.Sys().(*syscall.Stat_t)
	device := uint64(stat.Dev) //nolint:unconvert // its size depends on the processor
	return identity{size: stat.Size, modified: stat.Mtim.Nano(), changed: stat.Ctim.Nano(), device: device, inode: stat.Ino}
}
