//go:build outside && unix

package apps

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

const giteaConfig = `[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %s
ROOT_URL = %s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
`

// startGitea runs a copy of Gitea in a folder of its own. Gitea refuses to run as
// root, and another user may be unable to read the checkout or the test's folders.
func startGitea(t *testing.T, port, origin string) {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "caddy-ard-gitea") //nolint:usetesting // only its owner can enter t.TempDir
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, os.RemoveAll(dir)) })
	program := filepath.Join(dir, "gitea")
	testbed.Must(t, exec.CommandContext(t.Context(), "install", "-m", "755", installed(t, "gitea/bin/gitea"), program).Run())
	config := testbed.WriteFile(t, dir, "app.ini", fmt.Sprintf(giteaConfig, port, origin))

	cmd := exec.CommandContext(t.Context(), program, "web", "--work-path", dir, "--config", config)
	account, err := user.Current()
	testbed.Must(t, err)
	if os.Geteuid() == 0 {
		account, err = user.Lookup("nobody")
		testbed.Must(t, err)
		uid, err := strconv.Atoi(account.Uid)
		testbed.Must(t, err)
		gid, err := strconv.Atoi(account.Gid)
		testbed.Must(t, err)
		testbed.Must(t, os.Chown(dir, uid, gid))
		testbed.Must(t, os.Chown(config, uid, gid))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	}
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "USER=" + account.Username, "PATH=/usr/local/bin:/usr/bin:/bin"}
	start(t, cmd, port)
}

func TestGitea(t *testing.T) {
	port := testbed.FreePort()
	s := newSite(t, "reverse_proxy 127.0.0.1:"+port)
	startGitea(t, port, s.origin())
	entry := s.entry(`{
		"identifier": "urn:air:shop.example:openapi",
		"displayName": "Gitea API",
		"url": "$ORIGIN/swagger.v1.json",
		"version": "1.25.5",
		"representativeQueries.#": 5,
		"capabilities.#": 50
	}`)
	for _, want := range []struct {
		member, about string
		atLeast       int
	}{
		{"representativeQueries", "repositor", 2}, {"representativeQueries", "issue", 1},
		{"capabilities", "repo", 15}, {"capabilities", "issue", 5},
	} {
		about, n := regexp.MustCompile("(?i)"+want.about), 0
		for _, text := range entry.Get(want.member).Array() {
			if about.MatchString(text.Str) {
				n++
			}
		}
		if n < want.atLeast {
			t.Errorf("%d of the %s have %q, want at least %d: %s", n, want.member, want.about, want.atLeast, entry.Get(want.member))
		}
	}
	if status := s.callOperation(entry, "/repos/search"); status != http.StatusOK {
		t.Errorf("got status %d", status)
	}
	s.warns()
	s.passesCheck()
}
