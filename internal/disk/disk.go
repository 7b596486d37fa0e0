// Package disk reads files that others may replace at any moment, with anything.
package disk

import (
	"context"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/caddyard/caddy-ard/internal/source"
)

// Opener is os.OpenFile, or that of an os.Root.
type Opener func(name string, flag int, perm fs.FileMode) (*os.File, error)

// settleTime covers the coarsest file system clock. A file written within it
// could change again without its times showing that.
const settleTime = 2 * time.Second

// Read returns the content of a regular file of at most limit bytes, and a
// version for Unchanged. The version is empty if the file is too new to have one.
func Read(ctx context.Context, open Opener, name string, limit int64) (content []byte, version string, err error) {
	// Without O_NONBLOCK, opening a named pipe waits for a writer.
	f, err := open(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, "", err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, "", err
	}
	if !info.Mode().IsRegular() {
		return nil, "", fmt.Errorf("%s is not a regular file", name)
	}
	if content, err = source.ReadAll(ctx, f, info.Size(), limit); err != nil {
		return nil, "", fmt.Errorf("%s: %w", name, err)
	}
	if changed, _ := lastChange(info); time.Since(changed).Abs() > settleTime {
		version = versionOf(info)
	}
	return content, version, nil
}

// Names returns the names in a folder, in no order.
func Names(folder string) ([]string, error) {
	f, err := os.Open(folder) //nolint:gosec // the operator names the folder
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

// Unchanged reports whether path is still the file that Read gave version for.
func Unchanged(path, version string) bool {
	if version == "" {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && versionOf(info) == version
}

var seed = maphash.MakeSeed()

func versionOf(info fs.FileInfo) string {
	changed, inode := lastChange(info)
	return strconv.FormatUint(maphash.Comparable(seed, struct {
		size, modified, changed int64
		inode                   uint64
	}{info.Size(), info.ModTime().UnixNano(), changed.UnixNano(), inode}), 36)
}
