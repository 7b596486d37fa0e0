package disk

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestVersions(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.json")
	write := func(content string) {
		// The same size and modification time, as after "cp -p".
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil || os.Chtimes(path, time.Unix(1e9, 0), time.Unix(1e9, 0)) != nil {
			t.Fatal(err)
		}
	}
	write("one")
	if _, version, err := Read(t.Context(), os.OpenFile, path, 1<<20); version != "" || err != nil {
		t.Errorf("a file that may still change unnoticed has version %q: %v", version, err)
	}
	time.Sleep(settleTime + 50*time.Millisecond)
	content, version, err := Read(t.Context(), os.OpenFile, path, 1<<20)
	if string(content) != "one" || !Unchanged(path, version) {
		t.Errorf("got %q at version %q: %v", content, version, err)
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		t.Fatal(err)
	}
	defer folder.Close()
	if IsLocal(version) != isLocal(folder) {
		t.Errorf("version %q does not say whether the file is local", version)
	}
	write("two")
	if Unchanged(path, version) {
		t.Error("the edit went unnoticed")
	}
}

func TestOnlyKnownFileSystemsAreLocal(t *testing.T) {
	// The first is a tmpfs. The second stands for any file system that is not listed, such as NFS.
	for path, want := range map[string]bool{"/dev/shm": true, "/proc/version": false} {
		f, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		if got := isLocal(f); got != want {
			t.Errorf("isLocal(%s) = %t", path, got)
		}
	}
}
