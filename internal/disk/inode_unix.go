//go:build unix

package disk

import (
	"fmt"
	"io/fs"
	"syscall"
)

// Inode returns the numbers of a file's device and inode. They tell a mounted folder from
// the mount point that it hides.
func Inode(info fs.FileInfo) string {
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Dev, stat.Ino)
}
