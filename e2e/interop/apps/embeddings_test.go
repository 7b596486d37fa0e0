//go:build outside

package apps

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed"
)

// The manual's recipe runs against llama.cpp with all-MiniLM-L6-v2.
func TestARealModelFindsEntriesByMeaning(t *testing.T) {
	port := testbed.FreePort()
	llama := start(t, exec.CommandContext(t.Context(), installed(t, "llama/bin/llama-server"),
		"--embeddings", "--model", installed(t, "minilm/model.gguf"), "--host", "127.0.0.1", "--port", port), port)

	manual, err := os.ReadFile("../../../docs/embeddings.md")
	testbed.Must(t, err)
	recipe := regexp.MustCompile("```caddyfile\n([^`]*\tembeddings [^`]*)```").FindSubmatch(manual)
	if recipe == nil {
		t.Fatal("the manual has no recipe with embeddings")
	}
	tenants, err := filepath.Abs("../../../example/registry/tenants")
	testbed.Must(t, err)
	unreadable := ""
	for i, name := range []string{"🎉🎂🎈", "🚀 🔥 ✨ 🐱", "ขนมปัง ทำเอง", "Расписание паромов"} {
		unreadable += fmt.Sprintf("entry e%d {\ndisplay_name %q\ntype openapi\nurl https://other.localhost/\n}\n", i, name)
	}
	port = testbed.FreePort()
	// Nothing serves the entries' documents here, so an inspection would soon put them last as down.
	onLoopback := strings.NewReplacer("registry.example.com", "http://127.0.0.1:$PORT", "localhost:11434", llama, "crawl example.com", "local\ninspect off")
	c := testbed.Start(t, testbed.Config{
		Sites: onLoopback.Replace(string(recipe[1])) + "http://*.localhost:" + port + " {\nard {\ntenant file " + tenants + "/{host}.json\n}\n}\n" +
			"http://other.localhost:" + port + " {\nard {\n" + unreadable + "}\n}",
	})
	testbed.Eventually(t, "the entries are embedded", func() bool {
		metrics := c.Admin.Get("/metrics").Body
		return strings.Contains(metrics, `_entries{id="default"} 8`) && strings.Contains(metrics, `_entries_without_vector{id="default"} 0`)
	})

	// No request shares a word with the entry that answers it.
	for request, want := range map[string]string{
		"vessel departure schedule":       "Ferry timetable",
		"reimburse our fare":              "Ferry tickets",
		"purchase a baguette and muffins": "Bakery orders",
		"xqzv wkjhp":                      "",
		"blorft snarglewump":              "",
		"solve this quadratic equation":   "",
		// The model cannot read these, nor four of the entries, which share no keyword with them.
		"เรือออกกี่โมง":          "",
		"อยากซื้อ เค้ก พรุ่งนี้": "",
		"🍕":              "",
		"купить булочки": "",
		"明天会下雨吗":         "",
		"vessel departure schedule 🚢 กี่โมง": "Ferry timetable",
	} {
		var found testbed.Response
		testbed.Eventually(t, "the request is embedded in time", func() bool {
			found = c.Do("POST", "/search", fmt.Sprintf(`{"query": {"text": %q}}`, request))
			return found.Status == 200 && found.Header.Get("ARD-Ranking") == ""
		})
		if got := found.JSON("results.0.displayName"); got != want {
			t.Errorf("%q finds %s, want %q first", request, found.JSON("results.#.[displayName,score]"), want)
		}
	}
}
