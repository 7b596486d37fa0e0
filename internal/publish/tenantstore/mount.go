package tenantstore

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/caddyard/caddy-ard/internal/disk"
)

// noteFormat is the first line of a mount's file. The rest is the disk.Inode of the folder.
const noteFormat = "caddy-ard folder 1\n"

// mount remembers in which directory a Folder's documents were last seen. An unmounted folder
// leaves either nothing at its path, or a mount point, which is another directory and has no
// documents. If the same directory has none, they have been deleted.
type mount struct {
	mu sync.Mutex
	// inode is that of the directory. It is empty if the folder is not known to have documents.
	inode string
	// file keeps inode across restarts, and saved is the inode in it. It is changed only if
	// write is set.
	file, saved string
	write       bool
}

// RememberIn sets the local folder in which a file records that f has documents. Unless write
// is set, an existing file is used but never changed.
func (f *Folder) RememberIn(folder string, write bool) {
	m := &f.mount
	m.mu.Lock()
	defer m.mu.Unlock()
	m.write = write
	if m.file != "" {
		return
	}
	m.file = filepath.Join(folder, fmt.Sprintf("%.16x", sha256.Sum256([]byte(f.Identity()))))
	note, _ := os.ReadFile(m.file) // Without it, the folder counts as new.
	if inode, ok := strings.CutPrefix(string(note), noteFormat); ok {
		m.inode, m.saved = inode, inode
	}
}

func (m *mount) hadDocuments() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.inode != ""
}

// hasDocuments records that root has a document.
func (m *mount) hasDocuments(root *os.Root) {
	if info, err := root.Stat("."); err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.set(disk.Inode(info))
	}
}

// hasNoDocuments records that the documents have all been deleted, or returns an error if root
// is not the directory that had them.
func (m *mount) hasNoDocuments(root *os.Root) error {
	info, err := root.Stat(".")
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.inode != "" && m.inode != disk.Inode(info) {
		return unmountedError(root.Name(), "has been replaced by one without documents")
	}
	m.set("")
	return nil
}

// set changes the inode, and the file with it. m.mu must be held.
func (m *mount) set(inode string) {
	m.inode = inode
	if !m.write || m.saved == inode {
		return
	}
	// Errors are ignored, since the file matters only for a restart during an outage.
	m.saved = inode
	if inode == "" {
		_ = os.Remove(m.file)
		return
	}
	_ = os.MkdirAll(filepath.Dir(m.file), 0o700)
	_ = os.WriteFile(m.file, []byte(noteFormat+inode), 0o600)
}

func unmountedError(path, what string) error {
	return fmt.Errorf("the folder %s %s, so it seems to be unmounted; if that is on purpose, put any tenant's document in it", path, what)
}
