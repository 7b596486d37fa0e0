package e2e

import (
	"net/http"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/caddyauth"
)

// These modules stand in for plugins. Each has a directive of its own name.
func init() {
	caddy.RegisterModule(tokenProvider{})
	directives := map[string]caddyhttp.MiddlewareHandler{
		"token_provider": caddyauth.Authentication{ProvidersRaw: caddy.ModuleMap{"token": caddyconfig.JSON(tokenProvider{}, nil)}},
	}
	for name := range pluginHandlers {
		caddy.RegisterModule(testPlugin{name})
		directives[name] = testPlugin{name}
	}
	for name, handler := range directives {
		httpcaddyfile.RegisterHandlerDirective(name, func(httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) { return handler, nil })
		httpcaddyfile.RegisterDirectiveOrder(name, httpcaddyfile.Before, map[bool]string{true: "file_server", false: "basic_auth"}[name == "scripts"])
	}
}

// scriptRuns counts the requests that the plugin which is an app has answered.
var scriptRuns atomic.Int32

var pluginHandlers = map[string]func(http.ResponseWriter, *http.Request, caddyhttp.Handler) error{
	"door":      askForPassword,
	"door_auth": askForPassword,
	"stamp": func(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
		r.Header.Set("X-Stamp", "1")
		return next.ServeHTTP(w, r)
	},
	"rate_limit": func(http.ResponseWriter, *http.Request, caddyhttp.Handler) error {
		return caddyhttp.Error(http.StatusTooManyRequests, nil)
	},
	"scripts": runScript,
	"php":     runScript,
}

func runScript(w http.ResponseWriter, _ *http.Request, _ caddyhttp.Handler) error {
	scriptRuns.Add(1)
	w.WriteHeader(http.StatusUnauthorized) // the app's own login
	return nil
}

// askForPassword refuses with a form and a 200, so only the missing call of next tells.
func askForPassword(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if r.Header.Get("Authorization") != "" {
		return next.ServeHTTP(w, r)
	}
	send(w, "text/plain", "Password?")
	return nil
}

type testPlugin struct{ name string }

func (p testPlugin) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: caddy.ModuleID("http.handlers." + p.name), New: func() caddy.Module { return &p }}
}

func (p testPlugin) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	return pluginHandlers[p.name](w, r, next)
}

type tokenProvider struct{}

func (tokenProvider) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.authentication.providers.token", New: func() caddy.Module { return new(tokenProvider) }}
}

func (tokenProvider) Authenticate(_ http.ResponseWriter, r *http.Request) (caddyauth.User, bool, error) {
	return caddyauth.User{ID: "ann"}, r.Header.Get("Authorization") != "", nil
}
