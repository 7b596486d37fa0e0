//go:build outside

package opensearch

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// The node for tests has no security plugin, so a proxy stands in for it. For each request,
// this table has the action that the plugin checks, and the part of the role that grants it.
var permissions = []struct{ request, action, grantedBy string }{
	{`^GET /[^_/]+$`, "indices:admin/get", "indices:admin/get"},
	{`^PUT /[^_/]+$`, "indices:admin/create", "create_index"},
	{`^DELETE /[^_/]+$`, "indices:admin/delete", "indices:admin/delete"},
	{`^POST /_aliases$`, "indices:admin/aliases", "manage_aliases"},
	{`^POST /.+/_refresh$`, "indices:admin/refresh", "indices:admin/refresh*"},
	{`^POST /.+/_bulk$`, "indices:data/write/bulk", "write"},
	{`^POST /.+/_mget$`, "indices:data/read/mget", "read"},
	{`^POST /.+/_search$`, "indices:data/read/search", "read"},
	{`^POST /.+/_termvectors$`, "indices:data/read/tv", "read"},
}

// secured returns a proxy that denies one action, and fails the test on a request that the documented role does not cover.
func (f *fixture) secured(denied *atomic.Pointer[string]) string {
	manual, err := os.ReadFile("../../../../docs/opensearch.md")
	must(f.T, err)
	return f.proxy(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		for _, p := range permissions {
			if !regexp.MustCompile(p.request).MatchString(r.Method+" "+r.URL.Path) || !strings.Contains(string(manual), `"`+p.grantedBy+`"`) {
				continue
			}
			if p.action == *denied.Load() {
				const format = `{"error":{"type":"security_exception","reason":"no permissions for [%s] and User [name=ard, backend_roles=[]]"},"status":403}`
				answering(http.StatusForbidden, fmt.Sprintf(format, p.action))(w, r)
			} else {
				next.ServeHTTP(w, r)
			}
			return
		}
		f.Errorf("the documented role does not cover %s %s", r.Method, r.URL.Path)
	})
}

func TestAMissingPermissionIsNamedUntilItIsGranted(t *testing.T) {
	for _, p := range permissions {
		if p.action == "indices:admin/delete" {
			continue // Only a new index that has lost a shard is deleted by a request of its own.
		}
		t.Run(p.action, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.store.set("source", entriesNamed("a"))
			var denied atomic.Pointer[string]
			denied.Store(&p.action)
			ix := newIndex(t, f.alias, nil, f.secured(&denied))
			f.start(ix, f.store)
			status := func() string {
				_, _ = ix.Search(t.Context(), index.Query{Text: "maps"}, index.Paging{Size: 1})
				return ix.Status().Error
			}
			f.eventually("the status names it", func() bool { return strings.Contains(status(), "lacks the permission "+p.action+";") })
			denied.Store(new(""))
			f.await(ix, "a")
			f.eventually("the status has no error", func() bool { return status() == "" })
		})
	}
}

func TestAWriteBlockIsNamedInTheStatusAndLoggedOnce(t *testing.T) {
	f := newFixture(t)
	ix := f.built(f.node)
	f.start(ix, f.store)
	<-ix.stateRead
	core, logs := observer.New(zap.ErrorLevel)
	ix.log.Store(zap.New(core))
	f.call(http.MethodPut, "/"+f.alias+"/_settings", `{"index.blocks.write":true}`)
	f.store.set("source", entriesNamed("a"))
	must(t, ix.Replace(t.Context(), "source", entriesNamed("a")))
	f.eventually("the status names it", func() bool { return strings.Contains(ix.Status().Error, "has a block") })
	f.call(http.MethodPut, "/"+f.alias+"/_settings", `{"index.blocks.write":false}`)
	f.await(ix, "a")
	f.eventually("the status has no error", func() bool { return ix.Status().Error == "" })
	if denials := logs.FilterMessage("OpenSearch denies a request"); denials.Len() != 1 {
		t.Errorf("the log has %v", logs.All())
	}
}
