package catalog

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/caddyard/caddy-ard/internal/storageutil"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/index/memory"
	"github.com/caddyard/caddy-ard/registry/internal/inspect"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// recordingIndex remembers the first entry of the last source that it was given.
type recordingIndex struct {
	memory.Index
	mu     sync.Mutex
	source string
	entry  index.Entry
}

func (ix *recordingIndex) Replace(ctx context.Context, source string, entries []index.Entry) error {
	ix.mu.Lock()
	if ix.source, ix.entry = source, (index.Entry{}); len(entries) > 0 {
		ix.entry = entries[0]
	}
	ix.mu.Unlock()
	return ix.Index.Replace(ctx, source, entries)
}

// wantTools checks the state and the tools of that entry, in the index and in the storage.
func (f *fixture) wantTools(state index.State, names string) {
	f.Helper()
	ix := f.run.Index.(*recordingIndex)
	ix.mu.Lock()
	hit, e := index.Hit{Source: ix.source, JSON: ix.entry.JSON}, ix.entry
	ix.mu.Unlock()
	var indexed, stored []string
	for _, tool := range e.Tools {
		indexed = append(indexed, tool.Name)
	}
	tools, err := f.run.Tools(f.Context(), hit)
	for _, tool := range tools {
		stored = append(stored, tool.Name)
	}
	if e.State != state || strings.Join(indexed, " ") != names || !slices.Equal(indexed, stored) || f.run.CheckedAt(hit).IsZero() != (state == "") {
		f.Errorf("the entry is %q with the tools %v, of which %v are stored (%v); want %q with %s", e.State, indexed, stored, err, state, names)
	}
}

// mcpServer is a server of the official SDK, whose tools must not be called.
func (f *fixture) mcpServer(tools ...string) http.HandlerFunc {
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	for _, name := range tools {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, struct{}, error) {
			f.Error("a tool is called")
			return nil, struct{}{}, nil
		})
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}).ServeHTTP
}

func card(endpoint string) string {
	return fmt.Sprintf(`{"name":"test.shop/a","version":"1","description":"A shop","remotes":[{"type":"streamable-http","url":"http://%s/mcp"}]}`, endpoint)
}

// publishServer gives shop.test an entry whose card names a live server on a host.
func (f *fixture) publishServer(host string, tools ...string) {
	f.Set(shop, serve(strings.Replace(entry("shop.test:a"), "application/json", manifest.TypeMCP, 1)))
	f.Set("shop.test/doc", crawltest.Text(card(host)))
	f.Set(host+"/mcp", f.mcpServer(tools...))
}

func TestTheRegistryLearnsAServersToolsAndWhetherItIsUp(t *testing.T) {
	run(t, func(f *fixture) {
		f.publishServer("api.shop.test", "buy", "sell")
		f.list("shop.test")
		f.start()
		f.wantTools(index.Up, "buy sell")
		f.Requests()
		f.restartAfter(time.Minute)
		f.wantTools(index.Up, "buy sell")
		f.wantNoRequests()

		f.Set("api.shop.test/mcp", status(http.StatusBadGateway))
		settle(59 * time.Minute)
		f.wantTools(index.Up, "buy sell")
		settle(10 * time.Second)
		f.wantTools(index.Down, "buy sell")

		f.Set("api.shop.test/mcp", f.mcpServer("rent"))
		settle(time.Minute)
		f.wantTools(index.Up, "rent")
		files, err := storageutil.Names(f.Context(), f.Store.Storage, f.Store.Path("tools/"+listedKey(f.Crawls[0]).String()))
		if f.must(err); len(files) != 1 {
			f.Errorf("the storage has the tools %v", files)
		}

		f.Set("api.shop.test/mcp", status(http.StatusUnauthorized))
		settle(time.Hour)
		f.wantTools(index.Login, "")
	})
}

func TestAnUnchangedDocumentIsNotFetchedAgain(t *testing.T) {
	run(t, func(f *fixture) {
		f.publishServer("shop.test")
		bodies, document := 0, crawltest.Text(`{"serverInfo":{"name":"shop","version":"1"},"protocolVersion":"2025-06-18","tools":[{"name":"buy"}]}`)
		f.Set("shop.test/doc", func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("If-None-Match") == "" {
				bodies++
			}
			document(w, r)
		})
		f.list("shop.test")
		f.start()
		f.restartAfter(2 * time.Hour)
		settle(2 * time.Hour)
		if f.wantTools(index.Up, "buy"); bodies != 1 {
			f.Errorf("it is fetched %d times", bodies)
		}
	})
}

func TestOnlyTheOperatorCanAimTheRegistryAtAnotherDomain(t *testing.T) {
	for name, point := range map[string]func(*fixture){
		"an endpoint": func(f *fixture) { f.publishServer("victim.test", "secret") },
		"a redirect": func(f *fixture) {
			f.publishServer("victim.test", "secret")
			f.Set("shop.test/doc", crawltest.Redirect("http://victim.test/card"))
			f.Set("victim.test/card", crawltest.Text(card("victim.test")))
		},
	} {
		runCase(t, name, func(f *fixture) {
			wantUnasked := func(state index.State) {
				f.Helper()
				settle(time.Second)
				if f.wantTools(state, ""); strings.Contains(fmt.Sprint(f.Requests()), "victim") {
					f.Error("the other domain is asked")
				}
			}
			point(f)
			f.Inspect = inspect.All
			f.start()
			f.submit("shop.test")
			wantUnasked(index.Unchecked)

			f.Submit = false
			f.list("shop.test")
			f.start()
			f.wantTools(index.Up, "secret")
			f.Requests()
			f.Inspect = inspect.Own
			f.reload()
			wantUnasked(index.Unchecked)
			f.Inspect = inspect.Off
			f.reload()
			wantUnasked("")
		})
	}
}

func TestADocumentOnAnotherDomainCostsNoStorage(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(shop, serve(`{"identifier":"urn:air:shop.test:a","displayName":"A","type":"`+manifest.TypeMCP+`","url":"https://other.test/card"}`))
		f.list("shop.test")
		f.start()
		settle(2 * time.Hour)
		if stored, err := f.Store.LoadInspections(f.Context(), listedKey(f.Crawls[0])); err != nil || len(stored) > 0 {
			f.Errorf("the storage has %v (%v)", stored, err)
		}
		if findings := f.run.report(f.Context(), f.run.allSources()[0]).Findings; !strings.Contains(fmt.Sprint(findings), "outside the domain") {
			f.Errorf("the findings are %v", findings)
		}
	})
}

func TestInspectionsObeyTheCrawlersRules(t *testing.T) {
	run(t, func(f *fixture) {
		f.publishServer("api.shop.test", "buy")
		f.Set("api.shop.test/robots.txt", crawltest.Text("User-agent: *\nDisallow: /"))
		f.list("shop.test").Header = http.Header{"X-Key": {"secret"}}
		f.start()
		f.wantTools(index.Unchecked, "")

		f.Set("api.shop.test/robots.txt", http.NotFound)
		f.Set("api.shop.test/mcp", func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-Key") != "" {
				f.Error("the key goes to another origin")
			}
			status(http.StatusTooManyRequests, "Retry-After: 7200")(w, r)
		})
		settle(time.Hour)
		f.Requests()
		settle(time.Hour)
		f.wantNoRequests()
	})
}

func TestASubmissionsToolsCountTowardsMaxMemoryAndGoWithIt(t *testing.T) {
	run(t, func(f *fixture) {
		var tools []string
		for i := range 200 {
			tools = append(tools, fmt.Sprint("tool", i))
		}
		f.publishServer("shop.test", tools...)
		f.MaxMemory = 10_000
		f.start()
		f.submit("shop.test")
		settle(time.Second)
		f.wantTools(index.Up, "")
		contains := fmt.Sprint(Sources(f.Context(), []*Run{f.run}, "", 1).Sources[0].Findings)
		if !strings.Contains(contains, "max_memory") {
			f.Errorf("the findings are %s", contains)
		}

		f.publishServer("shop.test", "buy")
		f.submit("shop.test")
		settle(time.Second)
		f.wantTools(index.Up, "buy")
		key := f.stored(record.Submitted)[0]
		_, err := f.run.Forget(f.Context(), "shop.test", 0)
		f.must(err)
		if left, _ := storageutil.Names(f.Context(), f.Store.Storage, f.Store.Path("tools/"+key.String())); len(left)+len(f.run.used) > 0 {
			f.Errorf("the storage still has %v, and the usage is %v", left, f.run.used)
		}
	})
}

func TestAPublisherCannotWriteTheRegistrysOwnMembers(t *testing.T) {
	run(t, func(f *fixture) {
		f.Set(shop, serve(strings.Replace(entry("shop.test:a"), "{", `{"caddyard:status":{"state":"up"},"\u0043addyard:tools":[],`, 1)))
		f.list("shop.test")
		f.start()
		if got := strings.ToLower(string(f.run.Index.(*recordingIndex).entry.JSON)); strings.Contains(got, "addyard") || !strings.Contains(got, "shop.test:a") {
			f.Errorf("the entry is %s", got)
		}
	})
}
