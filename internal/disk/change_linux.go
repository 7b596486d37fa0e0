package disk

import (
	"io/fs"
	"syscall"
	"time"
)

// lastChange uses the inode's change time, which "cp -p" and rsync cannot set back.
func lastChange(info fs.FileInfo) (time.Time, uint64) {
	stat := info.Sys().(*syscall.Stat_t)
	return time.Unix(stat.Ctim.Unix()), stat.Ino
}
