package catalog

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/internal/storageutil"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// mcpEntries returns n entries for shop.test/doc. They are versions of one, unless hasOwnNames is set.
func mcpEntries(n int, hasOwnNames bool) (entries []string) {
	for i := range n {
		name := "shop.test:a"
		if hasOwnNames {
			name += fmt.Sprint(i)
		}
		entries = append(entries, strings.NewReplacer("application/json", manifest.TypeMCP, `"type"`, fmt.Sprintf(`"version":"%d","type"`, i)).Replace(entry(name)))
	}
	return entries
}

func (f *fixture) toolFiles(key record.Key) []string {
	files, _ := storageutil.Names(f.Context(), f.Store.Storage, f.Store.Path("tools/"+key.String()))
	return files
}

func TestInspectionsOfNewVersionsDoNotPassMaxMemory(t *testing.T) {
	run(t, func(f *fixture) {
		var tools []string
		for i := range 100 {
			tools = append(tools, fmt.Sprint("tool", i))
		}
		f.publishServer("shop.test", tools...)
		f.MaxMemory = 60_000
		f.start()
		f.submit("shop.test")
		settle(time.Second)
		f.Set(shop, serve(mcpEntries(10, false)...))
		if added := f.submit("shop.test"); added.Entries != 10 {
			f.Fatalf("the outcome is %v", added)
		}
		settle(time.Second)
		if tools := Sources(f.Context(), []*Run{f.run}, "", 1).Sources[0].Tools; tools == 0 || f.run.used[""].Memory > f.MaxMemory {
			f.Errorf("%d tools take %v", tools, f.run.used[""])
		}

		f.publish("shop.test")
		f.submit("shop.test")
		if left := f.toolFiles(f.stored(record.Submitted)[0]); len(left) > 0 {
			f.Errorf("the storage keeps %v, which count towards no limit", left)
		}
	})
}

func TestInspectionsOfOneRoundAreDueTogether(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(shop, serve(mcpEntries(10, true)...))
		var wait atomic.Int64
		wait.Store(int64(time.Second))
		f.Set("shop.test/doc", func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Duration(wait.Load()))
			crawltest.Text(`{"serverInfo":{"name":"shop","version":"1"},"protocolVersion":"2025-06-18","tools":[{"name":"buy"}]}`)(w, r)
		})
		f.list("shop.test")
		f.start()
		settle(time.Minute)
		wait.Store(0)
		var saves atomic.Int32
		f.storage.fail(func(operation, key string) error {
			if operation == "Store" && strings.Contains(key, "inspections/") {
				saves.Add(1)
			}
			return nil
		})
		if settle(time.Hour); saves.Load() != 1 {
			f.Errorf("they are saved %d times", saves.Load())
		}
	})
}

func TestInspectionsOutlastAnOutageOfServerAndStorage(t *testing.T) {
	run(t, func(f *fixture) {
		f.publishServer("api.shop.test", "buy")
		f.list("shop.test")
		f.Recrawl = 10 * time.Minute
		f.start()
		f.Set("api.shop.test/mcp", status(http.StatusBadGateway))
		f.storage.fail(failAll)
		settle(15 * time.Minute)
		if got := f.run.Index.(*recordingIndex).entry.Tools; len(got) != 1 {
			f.Errorf("during the outage, the tools are %v", got)
		}
		f.storage.fail(nil)
		settle(time.Hour)
		f.wantTools(index.Down, "buy")
	})
}

func TestInspectionsStoreLostSchemasAgain(t *testing.T) {
	run(t, func(f *fixture) {
		f.publishServer("shop.test", "buy")
		key := listedKey(*f.list("shop.test"))
		f.start()
		f.must(f.Store.Storage.Delete(f.Context(), f.Store.Path("tools/"+key.String()+"/"+f.toolFiles(key)[0]+".json")))
		settle(time.Hour)
		f.wantTools(index.Up, "buy")
	})
}
