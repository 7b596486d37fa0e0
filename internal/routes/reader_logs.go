package routes

import (
	"net/http"
	"reflect"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"
	"go.uber.org/zap"
)

// Where Caddy logs a request, it shows all headers but Authorization and Cookie, and it has no
// option against that. This file keeps a reader's headers from those places.

// muteFor takes the logger from the copy of a Caddy module, if r has a reader's header.
func muteFor[Module any](r *http.Request, copied *Module) {
	if rd := ReaderOf(r); rd == nil || len(rd.Header) == 0 {
		return
	}
	if field := reflect.ValueOf(copied).Elem().FieldByName("logger"); field.IsValid() && field.Type() == reflect.TypeFor[*zap.Logger]() {
		*(**zap.Logger)(field.Addr().UnsafePointer()) = zap.NewNop()
	}
}

// unlogged returns a handler that works like the given one, and gets no reader's header logged.
// The type proxy does the same for a reverse proxy.
func unlogged(handler caddyhttp.MiddlewareHandler) caddyhttp.MiddlewareHandler {
	if h, ok := handler.(*rewrite.Rewrite); ok {
		return mutedRewrite{*h}
	}
	if caddy.GetModuleID(handler) == "http.handlers.templates" {
		return headerlessTemplates{handler.(caddy.Module), handler}
	}
	return handler
}

type mutedRewrite struct{ rewrite.Rewrite }

func (h mutedRewrite) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	muteFor(r, &h.Rewrite)
	return h.Rewrite.ServeHTTP(w, r, next)
}

// headerlessTemplates hides a reader's headers from templates, though not from the next handler.
// httpInclude would copy them into a request to the real server, which has an access log.
type headerlessTemplates struct {
	caddy.Module
	templates caddyhttp.MiddlewareHandler
}

func (h headerlessTemplates) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	names := ReaderOf(r).HeaderNames()
	if len(names) == 0 {
		return h.templates.ServeHTTP(w, r, next)
	}
	bare := r.Clone(r.Context())
	for _, name := range names {
		delete(bare.Header, name)
	}
	return h.templates.ServeHTTP(w, bare, caddyhttp.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) error { return next.ServeHTTP(w, r) }))
}
