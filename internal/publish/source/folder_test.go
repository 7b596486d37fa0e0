package source

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyard/caddy-ard/internal/web"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// restarted returns a fixture with nothing in memory, and counts its warnings.
func restarted(t *testing.T, dir string, source Func, warnings *int) *fixture {
	f := newFixture(t, source)
	f.Store = NewFolder(t.Context(), dir, func(error) { *warnings++ }).Store("test")
	return f
}

func savedFiles(t *testing.T, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "*", "*"))
	must(t, err)
	return paths
}

func TestASavedCopyIsOnlyAFallback(t *testing.T) {
	for name, tc := range map[string]struct {
		source Func
		want   string
		files  int
	}{
		"the source is down":                 {failing(errDown), "saved", 1},
		"it hangs":                           {hangs, "saved", 1},
		"it is busy":                         {failing(web.BusyError{Status: 503, RetryAfter: time.Minute}), "saved", 1},
		"its document is broken":             {returning("broken"), "saved", 1},
		"its document is only a last resort": {returning("faulty"), "saved", 1},
		"its document is new":                {delayed(time.Second, returning("new")), "new", 1},
		"its document has gone":              {delayed(time.Second, returning("")), "", 0},
		"its document is unchanged":          {returning("saved"), "saved", 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir, warnings := t.TempDir(), 0
				restarted(t, dir, returning("saved"), &warnings).manifest(new(State[string]))
				before, err := os.Stat(savedFiles(t, dir)[0])
				must(t, err)

				f, s := restarted(t, dir, tc.source, &warnings), new(State[string])
				equal(t, "served", f.manifest(s), tc.want)
				equal(t, "another host", valueOf(restarted(t, dir, failing(errDown), &warnings).get("b.example", new(State[string]), true)), "")
				equal(t, "files", len(savedFiles(t, dir)), tc.files)
				if tc.files > 0 {
					now, err := os.Stat(savedFiles(t, dir)[0])
					must(t, err)
					equal(t, "rewritten", !os.SameFile(before, now), tc.want != "saved")
				}
				equal(t, "warnings", warnings, 0)
			})
		})
	}
}

// The bytes are those of format 1, which must stay readable.
func TestFormat1(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := filepath.Join(dir, "f0", "f012df8b8cdc355470c9269d749f3d3346f1a07a")
		must(t, os.Mkdir(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte("caddy-ard copy 1\n\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x2b\x4e\x2c\x4b\x4d\x01\x00\x25\xd3\xe3\xf9\x05\x00\x00\x00"), 0o600))
		equal(t, "copy", restarted(t, dir, failing(errDown), new(0)).manifest(new(State[string])), "saved")
	})
}

func TestADamagedFolderCausesOneWarning(t *testing.T) {
	for name, damage := range map[string]func(content []byte) []byte{
		"empty":        func([]byte) []byte { return nil },
		"cut short":    func(c []byte) []byte { return c[:len(c)-5] },
		"a wrong bit":  func(c []byte) []byte { c[len(c)-6] ^= 1; return c },
		"newer format": func(c []byte) []byte { return bytes.Replace(c, []byte("copy 2"), []byte("copy 3"), 1) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir, warnings := t.TempDir(), 0
				restarted(t, dir, returning("saved"), &warnings).visit(make([]State[string], 3), time.Millisecond)
				for _, path := range savedFiles(t, dir) {
					content, err := os.ReadFile(path)
					must(t, err)
					must(t, os.WriteFile(path, damage(content), 0o600))
				}
				f, states := restarted(t, dir, failing(errDown), &warnings), make([]State[string], 3)
				f.visit(states, 5*time.Second)
				equal(t, "served", valueOf(states[0].Status()), "")
				f.set(returning("new"))
				f.visit(states, 5*time.Second)
				equal(t, "once the source is back", valueOf(states[0].Status()), "new")
				equal(t, "warnings", warnings, 1)
			})
		})
	}
	t.Run("cannot be written", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			notAFolder, warnings := filepath.Join(t.TempDir(), "file"), 0
			must(t, os.WriteFile(notAFolder, nil, 0o600))
			states := make([]State[string], 3)
			restarted(t, notAFolder, returning("one"), &warnings).visit(states, time.Second)
			equal(t, "served", valueOf(states[2].Status()), "one")
			equal(t, "warnings", warnings, 1)
		})
	})
}

func TestTheFolderIsBoundedAndUnusedCopiesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder := NewFolder(t.Context(), t.TempDir(), func(err error) { t.Error(err) })
		folder.limit.Store(20 * blockSize)
		store := folder.Store("test")
		for i := range 50 {
			store.save(t.Context(), fmt.Sprint(i), NewData([]byte("one")))
			synctest.Wait()
			// Files get the real time, and not the test's.
			path, _ := store.file(fmt.Sprint(i))
			must(t, os.Chtimes(path, time.Time{}, time.Now()))
			time.Sleep(time.Second)
		}
		if n := len(savedFiles(t, folder.path)); n > 20 || n < 17 || !store.Has("49") || store.Has("0") {
			t.Errorf("%d files are left, and not the newest", n)
		}

		time.Sleep(maxUnused / 2)
		store.save(t.Context(), "49", NewData([]byte("one")))
		time.Sleep(maxUnused / 2)
		equal(t, "an expired copy", store.load("48").IsZero(), true)
		synctest.Wait()
		equal(t, "files", len(savedFiles(t, folder.path)), 1)
		equal(t, "the one in use", store.Has("49"), true)
	})
}

func TestSavedCopiesAreServedWhileTheirReadsQueueAtAnUnresponsiveSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		restarted(t, dir, returning("saved"), new(0)).visit(make([]State[string], 50), time.Millisecond)
		f, states := restarted(t, dir, hangs, new(0)), make([]State[string], 50)
		f.Limiter = NewLimiter(testLimits)
		f.visit(states, time.Millisecond)
		equal(t, "the last in the queue", valueOf(f.get("49", &states[49], true)), "saved")
	})
}

func TestTheSweepIsDailyAcrossReloadsAndCanBeCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		must(t, os.Mkdir(filepath.Join(dir, "00"), 0o700))
		sweeps := func(ctx context.Context) bool {
			expired := filepath.Join(dir, "00", "expired")
			must(t, os.WriteFile(expired, nil, 0o600))
			must(t, os.Chtimes(expired, time.Time{}, time.Now().Add(-2*maxUnused)))
			NewFolder(ctx, dir, func(err error) { t.Error(err) }).Store("test").load("a.example")
			synctest.Wait()
			return len(savedFiles(t, dir)) == 0
		}
		unloaded, cancel := context.WithCancel(t.Context())
		cancel()
		equal(t, "a configuration that has ended", sweeps(unloaded), false)
		equal(t, "the next one", sweeps(t.Context()), true)
		equal(t, "after a reload", sweeps(t.Context()), false)
		time.Sleep(24 * time.Hour)
		equal(t, "a day later", sweeps(t.Context()), true)
	})
}
