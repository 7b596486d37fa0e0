//go:build !linux

package disk

import (
	"io/fs"
	"time"
)

func lastChange(info fs.FileInfo) (time.Time, uint64) { return info.ModTime(), 0 }
