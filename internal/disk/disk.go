// Package disk reads files that another program may change or replace at any moment,
// even with something that is not a regular file.
package disk

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/caddyard/caddy-ard/internal/web"
)

// Opener is os.OpenFile, or the OpenFile method of an os.Root.
type Opener func(name string, flag int, perm fs.FileMode) (*os.File, error)

// settleTime is the resolution of the coarsest file system's timestamps. A file that
// is younger than that could change again and keep the same timestamps.
const settleTime = 2 * time.Second

// A version is the hash of a file's identity. localMark follows if the file is on a local disk.
const (
	hashSize  = 8
	localMark = "l"
)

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
	if content, err = web.ReadAll(ctx, f, info.Size(), limit); err != nil {
		return nil, "", fmt.Errorf("%s: %w", name, err)
	}
	if id := identityOf(info); time.Since(time.Unix(0, id.changed)).Abs() > settleTime {
		version = string(id.appendHash(nil))
		if isLocal(f) {
			version += localMark
		}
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

// Unchanged reports whether the file at path still has the version that Read returned.
// It costs one system call.
func Unchanged(path, version string) bool {
	if len(version) < hashSize {
		return false
	}
	id, err := statIdentity(path)
	var buffer [hashSize]byte
	return err == nil && string(id.appendHash(buffer[:0])) == version[:hashSize]
}

// IsLocal reports whether Read has found the file with this version on a local disk. For
// any other file, Unchanged may block for as long as a file server is down.
func IsLocal(version string) bool { return len(version) > hashSize && version[hashSize:] == localMark }

// identity holds the attributes that differ once a file has been changed or replaced.
type identity struct {
	size, modified, changed int64 // the times are in nanoseconds
	device, inode           uint64
}

var seed = maphash.MakeSeed()

// appendHash appends a short hash of the identity, which is valid within this process.
func (id identity) appendHash(out []byte) []byte {
	return binary.LittleEndian.AppendUint64(out, maphash.Comparable(seed, id))
}
