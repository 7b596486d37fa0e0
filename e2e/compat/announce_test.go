package compat

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// releaseWithAnnouncements has what a binary of 5a51453 stored for the registry http://127.0.0.1:18479.
const releaseWithAnnouncements = "testdata/5a51453"

func TestStoredAnnouncementsAreNotRepeated(t *testing.T) {
	dir, asked := copyOf(t, releaseWithAnnouncements), make(chan string, 10)
	until := time.Now().Add(3 * time.Second)
	registry := testbed.App(t, func(w http.ResponseWriter, r *http.Request) {
		if time.Now().Before(until) {
			t.Error("the stored pause is ignored")
		}
		body, _ := io.ReadAll(r.Body)
		asked <- gjson.GetBytes(body, "domain").Str
		w.WriteHeader(http.StatusUnprocessableEntity)
	})

	// This registry has another port, and its pause has not ended yet.
	folderOf := func(addr string) string {
		sum := sha256.Sum256([]byte("http://" + addr))
		return filepath.Join(dir, fmt.Sprintf("storage/ard/announced/%x", sum[:16]))
	}
	folder := folderOf(registry)
	testbed.Must(t, os.Rename(folderOf("127.0.0.1:18479"), folder))
	pause := readFile(t, folder, "pause.json")
	testbed.WriteFile(t, folder, "pause.json", strings.Replace(pause, gjson.Get(pause, "until").Str, until.Format(time.RFC3339Nano), 1))

	admin := startOnSocket(t, dir, "Caddyfile", "REGISTRY="+registry).admin
	// By the time that one site is retried, the other has had its turn.
	testbed.Eventually(t, "the registry is asked twice", func() bool { return len(asked) >= 2 })
	if got := <-asked + " " + <-asked; got != "bob.example bob.example" {
		t.Errorf("announced %s, want only bob.example", got)
	}
	compareWithRecording(t, releaseWithAnnouncements, "last.json", admin.Get("/ard/sites/ann.example").JSON("announcements.0.last|@ugly")+"\n")
}
