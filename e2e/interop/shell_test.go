//go:build outside

package interop

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// Shell functions stand in for the clients, and print their arguments. The texts name no program,
// and the shell has no PATH, so a mistake in the quoting cannot run anything.
func TestAShellReadsThePagesCommandsBackAsTheirWords(t *testing.T) {
	const servers, perServer = 150, 20
	pieces := append(strings.Split("'\"\\`$(){}[]<>|&;*?~#!=%^,:@-+ ‘’‚‛“”é语", ""), "zq", "$zq", "$(zq)", "${zq}", `'\''`, "{1,2}")
	random := rand.New(rand.NewPCG(5, 6))
	variable := regexp.MustCompile(`\$[{\w]`) // Claude Code would expand it, and so gets no command.
	var entries, want []string
	for n := range servers {
		words := []string{"npx", "-y", "shop"}
		var arguments []map[string]string
		for len(arguments) < perServer {
			word := ""
			for range 1 + random.IntN(6) {
				word += pieces[random.IntN(len(pieces))]
			}
			if word = strings.TrimSpace(word); word != "" {
				words, arguments = append(words, word), append(arguments, map[string]string{"type": "positional", "value": word})
			}
		}
		encoded, err := json.Marshal(arguments)
		testbed.Must(t, err)
		entries = append(entries, fmt.Sprintf(`{"identifier": "urn:air:shop.localhost:n%d", "displayName": "Shop", "type": "application/mcp-server-card+json",
			"data": {"packages": [{"registryType": "npm", "identifier": "shop", "transport": {"type": "stdio"}, "packageArguments": %s}]}}`, n, encoded))
		want = append(want, words[1:]...)
		if !slices.ContainsFunc(words, variable.MatchString) {
			want = slices.Concat(want, []string{"mcp", "add", fmt.Sprint("shop-n", n), "--"}, words)
		}
	}
	publisher := testbed.App(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"entries": [`+strings.Join(entries, ",")+"]}")
	})
	c := testbed.Site(t, "ard_registry {\ncrawl http://%s/ard.json {\npublishers *\n}\n}", publisher)
	testbed.Eventually(t, "the servers are indexed", func() bool { return c.Get("/agents").JSON("total") == fmt.Sprint(servers) })

	script := `npx() { printf '%s\n' "$@"; }; claude() { npx "$@"; }` + "\n"
	command := regexp.MustCompile(`<pre class="copy">((?:npx|claude) [^<]*)`)
	for n := range servers {
		for _, m := range command.FindAllStringSubmatch(c.Get(fmt.Sprint("/?entry=urn:air:shop.localhost:n", n)).Body, -1) {
			script += html.UnescapeString(m[1]) + "\n"
		}
	}
	for _, shell := range []string{"sh", "bash"} {
		cmd := exec.CommandContext(t.Context(), shell)
		cmd.Dir, cmd.Env, cmd.Stdin = t.TempDir(), []string{"PATH=" + t.TempDir(), "zq=expanded"}, strings.NewReader(script)
		got := strings.Split(strings.TrimSuffix(string(output(t, cmd)), "\n"), "\n")
		if len(got) != len(want) {
			t.Fatalf("%s gives %d words, want %d", shell, len(got), len(want))
		}
		for i := range want {
			if got[i] != want[i] {
				t.Fatalf("%s reads %q as %q", shell, want[i], got[i])
			}
		}
	}
}
