//go:build !unix

package disk

import "io/fs"

// Inode returns the same text for all files, since only Unix has inodes.
func Inode(fs.FileInfo) string { return "0 0" }
