//go:build !linux

package disk

import "io/fs"

func identityOf(info fs.FileInfo) identity {
	modified := info.ModTime().UnixNano()
	return identity{size: info.Size(), modified: modified, changed: modified}
}
