//go:build !linux

package disk

import (
	"io/fs"
	"os"
)

func identityOf(info fs.FileInfo) identity {
	modified := info.ModTime().UnixNano()
	return identity{size: info.Size(), modified: modified, changed: modified}
}

func statIdentity(path string) (identity, error) {
	info, err := os.Stat(path)
	if err != nil {
		return identity{}, err
	}
	return identityOf(info), nil
}

// isLocal reports whether a file is known to be on a local disk, which is found out only on Linux.
func isLocal(*os.File) bool { return false }
