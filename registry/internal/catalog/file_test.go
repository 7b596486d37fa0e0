package catalog

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
)

// edit replaces the fixture's crawl_file, and leaves time to notice that.
func (f *fixture) edit(content string) {
	if f.Files == nil {
		f.Files = []string{filepath.Join(f.TempDir(), "list.txt")}
	}
	f.must(os.WriteFile(f.Files[0]+".new", []byte(content), 0o600))
	f.must(os.Rename(f.Files[0]+".new", f.Files[0]))
	settle(2 * time.Second)
}

func TestAnEditOfAListNeedsNoReload(t *testing.T) {
	run(t, func(f *fixture) {
		core, logs := observer.New(zap.ErrorLevel)
		f.Log = zap.New(core)
		f.publish("a.test", "b.test")
		f.edit("http://a.test")
		f.start()
		f.edit("http://a.test\nhttp://b.test")
		f.want("a.test:a b.test:a")

		f.edit("http://a.test\nnot a domain")
		f.must(os.Remove(f.Files[0]))
		settle(10 * time.Second)
		if f.want("a.test:a b.test:a"); logs.Len() != 2 {
			f.Errorf("two faults are logged as %v", logs.All())
		}

		f.edit("http://b.test")
		f.want("b.test:a")
		f.edit("")
		f.want("")
	})
}

func TestRemovingASlowSourceDoesNotDelayLaterEdits(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set("slow.test"+manifest.Path, crawltest.Endless)
		f.publish("a.test")
		f.edit("http://slow.test")
		f.start()
		f.edit("")
		f.edit("http://a.test")
		f.want("a.test:a")
	})
}
