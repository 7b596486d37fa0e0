// Package disk reads files that others may replace at any moment, with anything.
package disk

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"strconv"
	"syscall"
	"time"
)

// Opener is os.OpenFile, or that of an os.Root.
type Opener func(name string, flag int, perm fs.FileMode) (*os.File, error)

// settleTime covers the coarsest file system clock. A file written within it
// could change again without its times showing that.
const settleTime = 2 * time.Second

// Read returns the content of a regular file of at most limit bytes, and a
// version for Unchanged. The version is empty if the file is too new to have one.
func Read(open Opener, name string, limit int64) (content []byte, version string, err error) {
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
	if content, err = ReadAll(f, info.Size(), limit); err != nil {
		return nil, "", fmt.Errorf("%s: %w", name, err)
	}
	if changed, _ := lastChange(info); time.Since(changed).Abs() > settleTime {
		version = versionOf(info)
	}
	return content, version, nil
}

// ReadAll reads r unless it is longer than limit, a number of whole MiB. If its
// length is known, r is refused unread; otherwise length is negative.
func ReadAll(r io.Reader, length, limit int64) ([]byte, error) {
	if length <= limit {
		content := bytes.NewBuffer(make([]byte, 0, max(length, 0)+bytes.MinRead))
		if n, err := content.ReadFrom(io.LimitReader(r, limit+1)); err != nil || n <= limit {
			return content.Bytes(), err
		}
	}
	return nil, TooLargeError(limit)
}

// TooLargeError holds the limit that a document is past.
type TooLargeError int64

func (e TooLargeError) Error() string {
	return fmt.Sprintf("the document is past the limit of %d MiB", e>>20)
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
