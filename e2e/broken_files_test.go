package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/manifest"
)

const dataEntry = "entry card {\ndisplay_name C\ntype catalog\ndata_file %s\n}"

// expectRefused checks that each command fails for cfg, and says why. Caddy prints an error
// to the configuration's log once it has opened that.
func expectRefused(t *testing.T, c *testbed.Caddy, cfg testbed.Config, says string, commands ...string) {
	t.Helper()
	for _, command := range commands {
		cmd := c.Command(cfg, strings.Fields(command)...)
		var out strings.Builder
		logged := len(c.Log())
		cmd.Stdout, cmd.Stderr = &out, &out
		testbed.Must(t, cmd.Start())
		stop := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
		if err := cmd.Wait(); err == nil || !stop.Stop() {
			t.Errorf("caddy %s has accepted the configuration", command)
		}
		contains(t, out.String()+c.Log()[logged:], says)
	}
}

func TestAFileThatWasGoodDoesNotStopARestart(t *testing.T) {
	for name, tc := range map[string]struct{ option, pattern, edit, says string }{
		"a typo":                {"file %s", "a.json", "{\n oops", "a.json:2:2"},
		"an invalid entry":      {"file %s", "a.json", documentOf(entryJSON("x", `,"data":{}`)), "both a url and data"},
		"a deleted file":        {"file %s", "a.json", "", "no such file"},
		"a typo under a glob":   {"file %s", "*.json", "{\n oops", "a.json:2:2"},
		"a typo in a data_file": {dataEntry, "a.json", "{\n oops", "a.json:2:2"},
		"a deleted data_file":   {dataEntry, "a.json", "", "no such file"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := testbed.WriteFile(t, dir, "a.json", document("urn:air:shop.example:one"))
			option := fmt.Sprintf(tc.option, filepath.Join(dir, tc.pattern))
			cfg := testbed.Config{Site: ard(option), Sites: siteBlock("http://other.example:$PORT", ard(option))}
			c := testbed.Spawn(t, cfg)
			// No request comes before the edit, and none between the edit and the restart.
			testbed.WriteFile(t, dir, "a.json", tc.edit)
			if tc.edit == "" {
				testbed.Must(t, os.Remove(path))
			}
			for restarts := 1; restarts <= 2; restarts++ {
				c.Restart(cfg)
				got := c.Manifest(shop)
				expect(t, got, 200)
				contains(t, got.Body, "urn:air:shop.example:one")
				equal(t, "errors in the log", len(c.Logs(`"level":"error"`, "a file is broken", tc.says)), restarts)
			}
			equal(t, "state", c.Admin.Get("/ard/sites/"+shop).JSON("sources.1.state"), "stale")
			expectRefused(t, c, cfg, tc.says, "validate", "adapt --validate", "ard preview", "reload --force")

			testbed.WriteFile(t, dir, "a.json", document("urn:air:shop.example:two"))
			testbed.Must(t, c.Command(cfg, "reload", "--force").Run())
			testbed.WriteFile(t, dir, "a.json", "{")
			c.Restart(cfg)
			contains(t, c.Manifest(shop).Body, "urn:air:shop.example:two")
		})
	}
}

// Some errors show only together with the block, and leave out an entry instead of the file.
func TestAnEntryThatWasLeftOutDoesNotStopARestart(t *testing.T) {
	for name, tc := range map[string]struct{ option, edit, names, says string }{
		"file":      {"file %s", documentOf(entryJSON("two"), entryJSON("urn:air:shop.example:two")), "search two", "same identifier"},
		"data_file": {dataEntry, `{"text":"` + strings.Repeat("x", manifest.MaxBytes-20) + `"}`, "search", "too-large"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := testbed.WriteFile(t, dir, "a.json", document("urn:air:shop.example:one"))
			cfg := testbed.Config{Site: ard("origin https://"+shop, "refresh 10ms", fmt.Sprintf(tc.option, path))}
			c := testbed.Spawn(t, cfg)
			testbed.WriteFile(t, dir, "a.json", tc.edit)
			await(t, c, shop, tc.names)
			logged := len(c.Logs("left out", tc.says))
			c.Restart(cfg)
			equal(t, "it is logged again", len(c.Logs("left out", tc.says)) > logged, true)
			equal(t, "entries", c.Manifest(shop).Names(), tc.names)
			expectRefused(t, c, cfg, "provision http.handlers.ard", "validate")
		})
	}
}

func TestAFileWithoutASavedCopyStopsTheLoad(t *testing.T) {
	dir := t.TempDir()
	config := func(options ...string) testbed.Config {
		return testbed.Config{Site: ard(append(options, "refresh 10ms", "file "+dir+"/*.json")...)}
	}
	path := testbed.WriteFile(t, dir, "a.json", document("one"))
	c := testbed.Spawn(t, config())
	testbed.WriteFile(t, dir, "a.json", document("two"))
	await(t, c, shop, "search two")
	testbed.WriteFile(t, dir, "a.json", "{")
	c.Restart(config())
	equal(t, "the copy of an edit", c.Manifest(shop).Names(), "search two")
	expectRefused(t, c, config("persist off"), "a.json:1:", "run")

	testbed.Must(t, os.Remove(path))
	await(t, c, shop, "search")
	equal(t, "copies after the removal", len(c.Copies()), 0)
	testbed.WriteFile(t, dir, "a.json", "{")
	expectRefused(t, c, config(), "a.json:1:", "run", "validate", "ard preview")

	// A file does not count as good because a configuration that was refused has read it.
	testbed.WriteFile(t, dir, "a.json", documentOf(entryJSON("two"), entryJSON("urn:air:shop.example:two")))
	expectRefused(t, c, config("origin https://"+shop), "same identifier", "run", "run")
}

func TestATenantFileIsSavedOnlyWhileItIsBad(t *testing.T) {
	dir := t.TempDir()
	cfg := testbed.Config{Site: hosting("file "+dir+"/{host}.json", "refresh 10ms") + "respond 404"}
	testbed.WriteFile(t, dir, "other.example.json", document("other"))
	c := testbed.Spawn(t, cfg)
	write := func(content string) string { return testbed.WriteFile(t, dir, shop+".json", content) }
	awaitCopies := func(want int) {
		t.Helper()
		testbed.Eventually(t, fmt.Sprint(want, " copies are saved"), func() bool {
			c.Manifest(shop)
			return len(c.Copies()) == want
		})
	}
	spoil := func(name, content string) string {
		t.Helper()
		write(document(name))
		await(t, c, shop, name)
		equal(t, "copies of a good file", len(c.Copies()), 0)
		path := write(content)
		awaitCopies(1)
		return path
	}

	for i, content := range []string{"{ oops", "", `{"entries":[{"identifier":"x"}]}`} {
		name := fmt.Sprint("good", i)
		spoil(name, content)
		for range 2 {
			c.Restart(cfg)
			equal(t, "after a restart", c.Manifest(shop).Names(), name)
		}
		equal(t, "state", c.Admin.Get("/ard/sites/"+shop).JSON("sources.0.state"), "stale")
	}
	write(document("good2"))
	awaitCopies(0)

	// The file is mended, and then deleted, while Caddy does not look.
	spoil("one", "{")
	write(document("one"))
	c.Restart(cfg)
	equal(t, "mended", c.Manifest(shop).Names(), "one")
	equal(t, "copies of a mended file", len(c.Copies()), 0)
	testbed.Must(t, os.Remove(spoil("two", "{")))
	c.Restart(cfg)
	expect(t, c.Manifest(shop), 404)
	equal(t, "copies of a deleted file", len(c.Copies()), 0)

	testbed.Must(t, os.Remove(spoil("three", "{")))
	awaitCopies(0)
	write("{")
	c.Restart(cfg)
	expect(t, c.Manifest(shop), 503)
}

// Mounting needs privileges, so the folder is moved away. As after umount, its path then leads
// to nothing or to another directory.
func TestAnUnmountedTenantFolderIsAFailure(t *testing.T) {
	for name, tc := range map[string]struct{ file, left, says string }{
		"no folder":                 {"%s.json", "", "is missing"},
		"an empty mount point":      {"%s.json", ".", "without documents"},
		"a mount point with others": {"%s/ard.json", "ann.localhost/logs", "without documents"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, away := filepath.Join(t.TempDir(), "tenants"), filepath.Join(t.TempDir(), "away")
			for _, host := range []string{"ann.localhost", "bob.localhost"} {
				testbed.WriteFile(t, dir, fmt.Sprintf(tc.file, host), document("a"))
			}
			cfg := testbed.Config{
				Site:  registryDirective("local"),
				Sites: siteBlock("http://*.localhost:$PORT", hosting("file "+dir+"/"+fmt.Sprintf(tc.file, "{host}"), "refresh 10ms")+"respond 404"),
			}
			c := testbed.Spawn(t, cfg)
			awaitIndexed(t, c.Client, "", "ann:a bob:a")
			expect(t, c.Manifest("off.localhost"), 404)

			testbed.Must(t, os.Rename(dir, away))
			if tc.left != "" {
				testbed.Must(t, os.MkdirAll(filepath.Join(dir, tc.left), 0o750))
			}
			for _, host := range []string{"ann.localhost", "bob.localhost", "off.localhost"} {
				awaitFailure(t, c, host, tc.says)
			}
			testbed.Eventually(t, "the registry has logged it", func() bool { return len(c.Logs("ard_registry", "unmounted")) > 0 })
			equal(t, "the registry", indexedNames(c.Client, ""), "ann:a bob:a")
			equal(t, "the last good copy", c.Manifest("ann.localhost").Names(), "a")
			equal(t, "log lines", len(c.Logs(`"host":"ann.localhost"`, "unmounted")), 1)
			expect(t, c.Manifest("off.localhost"), 404)

			c.Restart(cfg)
			equal(t, "after a restart", c.Manifest("ann.localhost").Names(), "a")
			expect(t, c.Manifest("unread.localhost"), 503)
			contains(t, c.Admin.Get("/ard/sites").JSON("error"), tc.says)
			expectRefused(t, c, cfg, tc.says, "ard preview")

			testbed.Must(t, os.Remove(filepath.Join(away, fmt.Sprintf(tc.file, "bob.localhost"))))
			testbed.Must(t, os.RemoveAll(dir))
			testbed.Must(t, os.Rename(away, dir))
			awaitIndexed(t, c.Client, "", "ann:a")
			await(t, c, "bob.localhost", "")
			testbed.Eventually(t, "the copies are dropped", func() bool { return c.Manifest("ann.localhost").Status == 200 && len(c.Copies()) == 0 })
		})
	}
}

func TestWhatIsNoUnmountedFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "tenants")
	cfg := testbed.Config{Site: hosting("file "+dir+"/{host}.json", "refresh 10ms") + "respond 404"}
	c := testbed.Spawn(t, cfg)
	expect(t, c.Manifest(shop), 404) // The folder has never existed.
	awaitOff := func(host string) {
		t.Helper()
		testbed.Eventually(t, host+" is off", func() bool { return c.Manifest(host).Status == 404 })
	}

	testbed.WriteFile(t, dir, shop+".json", document("one"))
	await(t, c, shop, "one")
	// A deployment replaces the folder with one that has another tenant.
	testbed.Must(t, os.Rename(dir, dir+".old"))
	last := testbed.WriteFile(t, dir, "last.example.json", document("last"))
	awaitOff(shop)
	await(t, c, "last.example", "last")

	testbed.Must(t, os.Remove(last))
	awaitOff("last.example")
	// A folder without documents has none to lose.
	testbed.Must(t, os.Remove(dir))
	c.Restart(cfg)
	expect(t, c.Manifest("last.example"), 404)
	equal(t, "failures", len(c.Logs("unmounted")), 0)
}
