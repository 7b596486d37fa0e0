package tenantstore

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/disk"
	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/manifest"
)

// Folder holds each tenant's document in a file. It tells a document that has been deleted
// from one that is out of reach because the folder is unmounted: see mount.go.
type Folder struct {
	// path is the part of the files' path before the first element that has {host}, and name
	// is the remainder.
	path, name string
	seen       note
	// witness is the name of a file that has been seen. As long as it exists, the folder is
	// known to have documents without being listed.
	witness atomic.Pointer[string]
}

// folders maps the Identity of each folder to its *Folder, which so outlives reloads.
var folders sync.Map

// FolderOf returns the folder whose files have the given path, which must contain
// directive.HostMarker. It does no I/O.
func FolderOf(path string) *Folder {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	fixed, _, _ := strings.Cut(path, directive.HostMarker)
	dir, _ := filepath.Split(fixed)
	f := &Folder{path: filepath.Clean(dir), name: path[len(dir):]}
	shared, _ := folders.LoadOrStore(f.Identity(), f)
	return shared.(*Folder)
}

// Identity returns a text that is the same after a restart, and differs between folders.
func (f *Folder) Identity() string {
	return directive.WithHost(filepath.Join(f.path, f.name), "{host}")
}

// Read returns a host's document, and a version for disk.Unchanged. The error is
// fs.ErrNotExist only if the host is known to have none.
func (f *Folder) Read(ctx context.Context, host string) (body []byte, version string, err error) {
	root, err := f.open()
	if err != nil {
		return nil, "", err
	}
	defer root.Close()
	name := directive.WithHost(f.name, host)
	body, version, err = disk.Read(ctx, root.OpenFile, name, manifest.MaxBytes)
	switch {
	case err == nil:
		f.witness.Store(&name)
		f.noteDocuments(root)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ENAMETOOLONG):
		if err = f.confirmAbsence(root); err == nil {
			err = fs.ErrNotExist
		}
	}
	return body, version, err
}

// confirmAbsence returns an error if a file may be missing because the folder is unmounted.
func (f *Folder) confirmAbsence(root *os.Root) error {
	if !f.hadDocuments() {
		return nil
	}
	if witness := f.witness.Load(); witness != nil {
		if _, err := root.Lstat(*witness); err == nil {
			f.noteDocuments(root)
			return nil
		}
	}
	return f.list(root, func(host string) bool {
		f.witness.Store(new(directive.WithHost(f.name, host)))
		return false
	})
}

// Hosts returns the hosts that have a file, in no order.
func (f *Folder) Hosts() (hosts []string, err error) {
	root, err := f.open()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer root.Close()
	err = f.list(root, func(host string) bool {
		hosts = append(hosts, host)
		return true
	})
	return hosts, err
}

// open opens the folder. That is done for each read, since a deployment may have replaced it.
// The error is fs.ErrNotExist only if no documents have gone with the folder.
func (f *Folder) open() (*os.Root, error) {
	root, err := os.OpenRoot(f.path)
	if errors.Is(err, fs.ErrNotExist) && f.hadDocuments() {
		return nil, unmountedError(f.path, "is missing")
	}
	return root, err
}

// list calls yield for each host that has a file, until it returns false. If there is none
// and the folder seems to be unmounted, it returns an error.
func (f *Folder) list(root *os.Root, yield func(host string) bool) error {
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	for found := false; ; {
		names, err := dir.Readdirnames(256)
		for _, name := range names {
			host, ok := f.hostOf(name)
			if !ok {
				continue
			}
			if !found {
				found = true
				f.noteDocuments(root)
			}
			if !yield(host) {
				return nil
			}
		}
		switch {
		case errors.Is(err, io.EOF) && found:
			return nil
		case errors.Is(err, io.EOF):
			return f.noteEmpty(root)
		case err != nil:
			return err
		}
	}
}

// hostOf returns the host whose document is at or under a name in the folder.
func (f *Folder) hostOf(name string) (host string, ok bool) {
	first, _, nested := strings.Cut(f.name, string(filepath.Separator))
	prefix, suffix, _ := strings.Cut(first, directive.HostMarker)
	// The first element may have {host} more than once. So the host is not found by cutting
	// off a suffix, but by working out its length from that of the name.
	markers := strings.Count(first, directive.HostMarker)
	length := (len(name) - len(first) + markers*len(directive.HostMarker)) / markers
	if length <= 0 || !strings.HasPrefix(name, prefix) {
		return "", false
	}
	host = name[len(prefix) : len(prefix)+length]
	if _, ok := hostname.Normalize(host); !ok || name[len(prefix)+length:] != directive.WithHost(suffix, host) {
		return "", false
	}
	if nested {
		_, err := os.Stat(filepath.Join(f.path, directive.WithHost(f.name, host)))
		return host, err == nil
	}
	return host, true
}
