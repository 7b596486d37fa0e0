package routes

import (
	"net/http"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/caddyauth"
)

func TestCaddyKeepsTheMatchedGroupsUnderGroupsKey(t *testing.T) {
	r := caddyhttp.PrepareRequest(requestFor("a.test", "/"), caddy.NewReplacer(), nil, new(caddyhttp.Server))
	if err := (caddyhttp.Route{Group: "first"}).Compile(noHandler).ServeHTTP(nil, r); err != nil {
		t.Fatal(err)
	}
	groups, _ := r.Context().Value(groupsKey).(map[string]struct{})
	if _, ok := groups["first"]; !ok {
		t.Errorf("the groups are %v", groups)
	}
}

// The reference is the guard itself, called without any route.
func TestACopiedRouteKeepsItsGuard(t *testing.T) {
	guard := new(caddyauth.Authentication) // With no provider, it refuses everyone.
	copied := withHandlers(caddy.Context{}, caddyhttp.Route{}, []caddyhttp.MiddlewareHandler{guard}, nil)
	r := caddyhttp.PrepareRequest(requestFor("a.test", "/"), caddy.NewReplacer(), nil, new(caddyhttp.Server))
	for name, err := range map[string]error{
		"the guard": guard.ServeHTTP(discard{http.Header{}}, r, noHandler),
		"the copy":  copied.Compile(noHandler).ServeHTTP(discard{http.Header{}}, r),
	} {
		if status := caddyhttp.Error(0, err).StatusCode; status != http.StatusUnauthorized {
			t.Errorf("%s answers %d", name, status)
		}
	}
}

func TestASiteWithoutGuardsAllocatesNothingInItsGate(t *testing.T) {
	handler := new(caddyhttp.VarsMiddleware)
	site := func(host string, handlers ...caddyhttp.MiddlewareHandler) caddyhttp.Route {
		return caddyhttp.Route{MatcherSets: caddyhttp.MatcherSets{{&caddyhttp.MatchHost{host}}}, Handlers: handlers, Terminal: true}
	}
	g := NewGate(caddy.Context{Context: t.Context()}, handler, false)
	g.server = &caddyhttp.Server{Routes: caddyhttp.RouteList{
		site("before.test", new(caddyauth.Authentication)),
		site("open.test", handler, new(caddyhttp.StaticResponse)),
		site("after.test", new(caddyauth.Authentication)),
	}}
	r := requestFor("open.test", "/")
	allocations := testing.AllocsPerRun(10, func() {
		if !g.Admits(r, "/other") || g.IsPrivate(r, "") {
			t.Error("the site is taken for a private one")
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
