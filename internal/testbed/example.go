package testbed

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// Example runs one of the repository's Caddyfiles from the repository's root, with its
// ports replaced by free ones. It returns a client for each port, keyed by the original
// port number.
func Example(t testing.TB, root, caddyfile string) map[string]Client {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, caddyfile))
	Must(t, err)
	// The copy is in another folder, where relative imports would lead nowhere.
	folder, err := filepath.Abs(filepath.Dir(filepath.Join(root, caddyfile)))
	Must(t, err)
	text = regexp.MustCompile(`\timport (\S+\.caddyfile)`).ReplaceAll(text, []byte("\timport "+folder+"/$1"))
	clients := map[string]Client{}
	var ports []string
	text = regexp.MustCompile(`\b84\d\d\b`).ReplaceAllFunc(text, func(named []byte) []byte {
		if _, known := clients[string(named)]; !known {
			ports = append(ports, FreePort())
			clients[string(named)] = NewClient(t, ports[len(ports)-1])
		}
		return []byte(clients[string(named)].port)
	})
	cmd := Command(t.Context(), "run", "--config", WriteFile(t, t.TempDir(), "Caddyfile", string(text)))
	cmd.Dir, cmd.Env = root, append(cmd.Env, "XDG_DATA_HOME="+t.TempDir())
	Run(t, cmd, ports...)
	return clients
}
