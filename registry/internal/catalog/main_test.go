package catalog

import (
	"errors"
	"net/netip"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/storageutil"
	"github.com/caddyard/caddy-ard/internal/storageutil/storagetest"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/inspect"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

const (
	day    = 24 * time.Hour
	moment = 100 * time.Millisecond
)

var (
	entry, serve, status = crawltest.Entry, crawltest.Manifest, crawltest.Status
	someone              = netip.MustParseAddr("192.0.2.1")
)

// fixture is a catalog with a web and a storage of its own. Its Config is that of the next start.
type fixture struct {
	*testing.T
	*crawltest.Web
	Config
	run     *Run
	storage faultyStorage
	// reloaded is the run that reloadSoon has started.
	reloaded atomic.Pointer[Run]
}

// run calls test with each kind of storage, under a clock that moves only while everything waits.
func run(t *testing.T, test func(*fixture)) {
	t.Helper()
	for _, kind := range storagetest.Kinds {
		runOn(t, kind, "", test)
	}
}

// runOn is for a test that takes too long to be run with each kind.
func runOn(t *testing.T, kind storagetest.Kind, name string, test func(*fixture)) {
	t.Helper()
	inBubble := func(t *testing.T) {
		web, storage := crawltest.New(t), storagetest.New(kind)
		f := &fixture{T: t, Web: web, storage: faultyStorage{storage}, Config: Config{
			Store: record.Store{Storage: storageutil.Wrap(storage), ID: "default"},
			// The web has no TLS, and plain HTTP is only for these networks.
			Allow:  []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24")},
			Submit: true, MaxMemory: 1 << 30, Recrawl: day, Inspect: inspect.Own, Recheck: time.Hour, Network: web, DNS: web,
			Log: zap.NewNop(), OnCrawl: func(record.Kind, record.State) {},
		}}
		defer settle(time.Minute) // for the web's handlers
		defer f.stop()
		test(f)
	}
	t.Run(path.Join(string(kind), name), func(t *testing.T) { synctest.Test(t, inBubble) })
}

func runCase(t *testing.T, name string, test func(*fixture)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { run(t, test) })
}

func settle(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) stop() {
	if f.run != nil {
		f.run.Stop()
		f.run.Close()
		f.run = nil
	}
}

// start starts with an empty index, as a new process does.
func (f *fixture) start() { f.restartAfter(0) }

func (f *fixture) restartAfter(pause time.Duration) {
	f.stop()
	time.Sleep(pause)
	f.run = New(new(recordingIndex)).Start(f.Config)
	settle(moment)
}

// reload starts the new configuration before it stops the old one, as Caddy does.
func (f *fixture) reload() {
	next := f.run.Start(f.Config)
	f.run.Stop()
	f.run = next
	settle(moment)
}

// another starts a second server on the same storage.
func (f *fixture) another() *fixture {
	other := &fixture{T: f.T, Web: f.Web, storage: f.storage, Config: f.Config}
	other.start()
	return other
}

// publish gives each host a manifest with one entry, named a.
func (f *fixture) publish(hosts ...string) {
	for _, host := range hosts {
		f.Set(host+manifest.Path, serve(entry(host+":a")))
	}
}

func (f *fixture) list(host string, publishers ...string) *crawl.Target {
	u, err := crawl.ParseTarget("http://" + host)
	f.must(err)
	f.Crawls = append(f.Crawls, crawl.Target{URL: u, Listed: true, Publishers: publishers, MaxEntries: manifest.MaxEntries})
	return &f.Crawls[len(f.Crawls)-1]
}

func (f *fixture) submit(host string) Submission {
	f.Helper()
	outcome, err := f.run.Add(f.Context(), someone, "http://"+host)
	f.must(err)
	return outcome
}

func (f *fixture) indexed(member string) string {
	page, err := f.run.Index.Search(f.Context(), index.Query{}, index.Paging{Size: 100})
	f.must(errors.Join(err, f.run.Ready(f.Context())))
	var values []string
	for _, hit := range page.Hits {
		values = append(values, strings.TrimPrefix(gjson.GetBytes(hit.JSON, member).Str, "urn:air:"))
	}
	return strings.Join(values, " ")
}

func (f *fixture) want(identifiers string) {
	f.Helper()
	if got := f.indexed("identifier"); got != identifiers {
		f.Errorf("the index has %q, want %q", got, identifiers)
	}
}

func (f *fixture) wantNoRequests() {
	f.Helper()
	if asked := f.Requests(); len(asked) > 0 {
		f.Errorf("there are requests for %v", asked)
	}
}

func (f *fixture) stored(kind record.Kind) []record.Key {
	keys, err := f.Store.Keys(f.Context(), kind)
	f.must(err)
	return keys
}

// skipIfShort leaves out a test that takes about a minute under the race detector.
func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
}
