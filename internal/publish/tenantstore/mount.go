package tenantstore

import (
	"fmt"
	"os"

	"github.com/caddyard/caddy-ard/internal/disk"
)

// An unmounted folder leaves either nothing at its path, or a mount point, which is another
// directory and has no documents. If the same directory has none, they have been deleted. So a
// Folder's note is this line, and the disk.Inode of the directory that last had documents.
const folderFormat = "caddy-ard folder 1\n"

// RememberIn sets the local folder in which a file records that f has documents. Unless write
// is set, an existing file is used but never changed.
func (f *Folder) RememberIn(folder string, write bool) {
	f.seen.keepIn(folder, f.Identity(), folderFormat, write)
}

func (f *Folder) hadDocuments() bool { return f.seen.get() != "" }

// noteDocuments records that root has a document.
func (f *Folder) noteDocuments(root *os.Root) {
	if info, err := root.Stat("."); err == nil {
		f.seen.set(folderFormat + disk.Inode(info))
	}
}

// noteEmpty records that the documents have all been deleted, or returns an error if root
// is not the directory that had them.
func (f *Folder) noteEmpty(root *os.Root) error {
	info, err := root.Stat(".")
	if err != nil {
		return err
	}
	if !f.seen.clearIf(folderFormat + disk.Inode(info)) {
		return unmountedError(f.path, "has been replaced by one without documents")
	}
	return nil
}

func unmountedError(path, what string) error {
	return fmt.Errorf("the folder %s %s, so it seems to be unmounted; if that is on purpose, put any tenant's document in it", path, what)
}
