package tenantstore

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// note is what this server has seen of a storage or a folder while that worked. A missing
// document counts as deleted only if the same can still be seen. A local file keeps the note
// for a restart during an outage.
type note struct {
	mu sync.Mutex
	// text is empty if nothing has been seen.
	text string
	// saved is the text in file, which is changed only if write is set.
	file, saved string
	write       bool
}

// keepIn gives the note a file in folder, which is named after identity. A file that does
// not begin with format is ignored.
func (n *note) keepIn(folder, identity, format string, write bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.write = write
	if n.file != "" {
		return
	}
	n.file = filepath.Join(folder, fmt.Sprintf("%.16x", sha256.Sum256([]byte(identity))))
	if text, err := os.ReadFile(n.file); err == nil && strings.HasPrefix(string(text), format) {
		n.text, n.saved = string(text), string(text)
	}
}

func (n *note) get() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.text
}

func (n *note) set(text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.change(text)
}

// clearIf empties the note if it has the given text, and reports whether it is empty now.
func (n *note) clearIf(text string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.text == text {
		n.change("")
	}
	return n.text == ""
}

// change sets the text, and the file with it. It ignores errors, since the file is seldom
// needed. n.mu must be held.
func (n *note) change(text string) {
	n.text = text
	if !n.write || n.saved == text {
		return
	}
	n.saved = text
	if text == "" {
		_ = os.Remove(n.file)
		return
	}
	_ = os.MkdirAll(filepath.Dir(n.file), 0o700)
	_ = os.WriteFile(n.file, []byte(text), 0o600)
}
