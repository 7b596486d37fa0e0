package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// The stored format is one file for each copy: the line below, and then the
// document in gzip. Every later release must be able to read it. Version 1
// differs only in that an app's documents have no MCP server of the SSE transport.
const (
	formatLine  = "caddy-ard copy 2\n"
	formatLine1 = "caddy-ard copy 1\n"
)

const (
	defaultFolderLimit = 1 << 30
	maxCopyBytes       = 64 << 20
	// maxUnused is how long a copy is kept after the last read of its source.
	maxUnused = 30 * 24 * time.Hour
	// blockSize is added to each file's length, since a file takes whole blocks of the disk.
	blockSize = 4 << 10
)

// Folder keeps copies on local disk. It does no I/O until a copy is asked for,
// and its I/O errors cause only a warning.
type Folder struct {
	*upkeep
	ctx   context.Context
	path  string
	limit atomic.Int64 // in bytes

	warn      func(error)
	warnRead  sync.Once
	warnWrite sync.Once
}

// upkeep is the part of a Folder that outlives a reload.
type upkeep struct {
	// locks orders the writes to one file, by the first byte of its name.
	locks    [256]sync.Mutex
	used     atomic.Int64 // the bytes counted by the last sweep, plus those written since
	sweepAt  atomic.Int64 // the instant at which the next sweep is due
	sweeping atomic.Bool
}

// upkeeps holds the upkeep of each path that this process has used.
var upkeeps sync.Map

// NewFolder returns the folder at path, whose sweeps stop when ctx is done. warn is called
// for the first read that fails, and for the first write that fails.
func NewFolder(ctx context.Context, path string, warn func(error)) *Folder {
	u, _ := upkeeps.LoadOrStore(path, new(upkeep))
	f := &Folder{upkeep: u.(*upkeep), ctx: ctx, path: path, warn: warn}
	f.limit.Store(defaultFolderLimit)
	return f
}

// RaiseLimit lets the folder hold at least size bytes. It must not be called
// concurrently with itself.
func (f *Folder) RaiseLimit(size int64) {
	f.limit.Store(max(f.limit.Load(), size))
}

// Store is the part of a Folder that holds the copies of one source. A nil Store
// holds nothing.
type Store struct {
	folder   *Folder
	source   string
	readOnly atomic.Bool
}

// Store returns the store of the named source. After a restart, the copies are found
// only if the name is the same.
func (f *Folder) Store(source string) *Store { return &Store{folder: f, source: source} }

// SetReadOnly says whether the store leaves the disk as it is.
func (s *Store) SetReadOnly(readOnly bool) {
	if s != nil {
		s.readOnly.Store(readOnly)
	}
}

// file returns the path of a host's copy, and its lock. The name is a hash, since
// a source's name may hold a secret.
func (s *Store) file(host string) (string, *sync.Mutex) {
	sum := sha256.Sum256([]byte(s.source + "\x00" + host))
	name := hex.EncodeToString(sum[:20])
	return filepath.Join(s.folder.path, name[:2], name), &s.folder.locks[sum[0]]
}

// Has reports whether there is a copy for a host.
func (s *Store) Has(host string) bool {
	if s == nil {
		return false
	}
	path, _ := s.file(host)
	_, err := os.Stat(path)
	return err == nil
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// load returns a host's copy, or zero if it is missing, expired or damaged.
func (s *Store) load(host string) Data {
	if s == nil {
		return Data{}
	}
	if !s.readOnly.Load() {
		s.folder.sweepIfDue()
	}
	path, _ := s.file(host)
	if info, err := os.Stat(path); isMissing(err) || err == nil && time.Since(info.ModTime()) > maxUnused {
		return Data{}
	}
	data, err := readCopy(path)
	if err != nil {
		if !isMissing(err) {
			s.folder.warnRead.Do(func() { s.folder.warn(fmt.Errorf("reading the copy for %s in %s: %w", host, path, err)) })
		}
		return Data{}
	}
	return data
}

func readCopy(path string) (Data, error) {
	content, err := os.ReadFile(path) //nolint:gosec // the name is a hash
	if err != nil {
		return Data{}, err
	}
	compressed, ok := bytes.CutPrefix(content, []byte(formatLine))
	if !ok {
		compressed, ok = bytes.CutPrefix(content, []byte(formatLine1))
	}
	if !ok {
		return Data{}, errors.New("the file is damaged, or from a newer release")
	}
	return fromGzip(compressed, maxCopyBytes)
}

// Remove deletes a host's copy.
func (s *Store) Remove(ctx context.Context, host string) { s.save(ctx, host, Data{}) }

// save makes the file hold data, or removes it if there is no data. It does
// nothing once ctx is done, because a newer read may have saved since.
func (s *Store) save(ctx context.Context, host string, data Data) {
	if s == nil {
		return
	}
	path, lock := s.file(host)
	lock.Lock()
	defer lock.Unlock()
	if ctx.Err() == nil {
		s.write(host, path, data)
	}
}

// write changes a host's file, unless the store is read-only. The file's lock must be held.
func (s *Store) write(host, path string, data Data) {
	if s.readOnly.Load() {
		return
	}
	if err := s.folder.write(path, data); err != nil {
		s.folder.warnWrite.Do(func() { s.folder.warn(fmt.Errorf("saving the copy for %s: %w", host, err)) })
	}
	s.folder.sweepIfDue()
}

// write changes a file only if its content differs from data.
func (f *Folder) write(path string, data Data) error {
	if data.IsZero() {
		if err := os.Remove(path); !isMissing(err) {
			return err
		}
		return nil
	}
	if present, err := readCopy(path); err == nil && present.sum == data.sum {
		return markUsed(path)
	}
	err := replaceFile(path, append([]byte(formatLine), data.gzip...))
	if err != nil {
		_ = os.Remove(path) // an outdated copy is worse than none
		return err
	}
	f.used.Add(int64(len(data.gzip)) + blockSize)
	return nil
}

// markUsed postpones a file's expiry by setting its modification time, at most twice a day.
func markUsed(path string) error {
	info, err := os.Stat(path)
	if err != nil || time.Since(info.ModTime()) < 12*time.Hour {
		return err
	}
	return os.Chtimes(path, time.Time{}, time.Now())
}

// replaceFile writes a file atomically, so that it has either the old content or the
// new even if the process is killed.
func replaceFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), ".new")
	if err != nil {
		return err
	}
	_, err = temporary.Write(content)
	if err = errors.Join(err, temporary.Close()); err == nil {
		err = os.Rename(temporary.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temporary.Name())
	}
	return err
}

// sweepIfDue sweeps in the background once a day, and whenever the folder is full. A sweep
// that is cancelled stays due.
func (f *Folder) sweepIfDue() {
	due := instant(f.sweepAt.Load()) <= now() || f.used.Load() > f.limit.Load()
	if due && f.sweeping.CompareAndSwap(false, true) {
		go func() {
			defer f.sweeping.Store(false)
			if f.sweep(); f.ctx.Err() == nil {
				f.sweepAt.Store(int64(now().add(24 * time.Hour)))
			}
		}()
	}
}

// sweep removes the expired copies, and then the least recently used until a
// tenth of the folder is free. It ignores files that it cannot read or remove.
func (f *Folder) sweep() {
	type file struct {
		path         string
		size, usedAt int64
	}
	var files []file
	var total int64
	counted := f.used.Load()
	_ = filepath.WalkDir(f.path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				files = append(files, file{path, info.Size() + blockSize, info.ModTime().Unix()})
				total += info.Size() + blockSize
			}
		}
		return f.ctx.Err()
	})
	slices.SortFunc(files, func(a, b file) int { return cmp.Compare(a.usedAt, b.usedAt) })
	for _, oldest := range files {
		if f.ctx.Err() != nil || total <= f.limit.Load()/10*9 && time.Since(time.Unix(oldest.usedAt, 0)) < maxUnused {
			break
		}
		_ = os.Remove(oldest.path)
		total -= oldest.size
	}
	if f.ctx.Err() == nil {
		f.used.Add(total - counted)
	}
}
