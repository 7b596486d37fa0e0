package page

import (
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/encode"

	"github.com/caddyard/caddy-ard/internal/publish/inject"
	"github.com/caddyard/caddy-ard/internal/routes"
)

// WrapEncode is a routes.ReplaceFunc. It replaces the site's encode handler with
// one that lets Markup.Edit insert its markup before the page is compressed.
//
// The ard handler must run before redir, so it sees responses after encode
// does. Without this, it has to decompress each page and compress it again.
func WrapEncode(handler caddyhttp.MiddlewareHandler) caddyhttp.MiddlewareHandler {
	enc, ok := handler.(*encode.Encode)
	if !ok {
		return nil
	}
	// inject.BeforeEncoder sets a temporary Content-Length, which such a matcher would see.
	if enc.Matcher != nil {
		for name := range enc.Matcher.Headers {
			if http.CanonicalHeaderKey(name) == "Content-Length" {
				return nil
			}
		}
	}
	return editingEncode{enc}
}

// editingEncode runs the site's encode handler, and edits the page that goes into it.
type editingEncode struct{ *encode.Encode }

func (e editingEncode) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	served := routes.UnwrapPassive(w)
	return e.Encode.ServeHTTP(w, r, caddyhttp.HandlerFunc(func(encoder http.ResponseWriter, r *http.Request) error {
		return inject.BeforeEncoder(served, encoder, r, next)
	}))
}
