package page

import (
	"net/http"
	"reflect"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/encode"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"

	"github.com/caddyard/caddy-ard/internal/publish/inject"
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
	served := unwrapPassive(w)
	return e.Encode.ServeHTTP(w, r, caddyhttp.HandlerFunc(func(encoder http.ResponseWriter, r *http.Request) error {
		return inject.BeforeEncoder(served, encoder, r, next)
	}))
}

// unwrapPassive removes the wrappers that are known to pass on the body as it is.
// Any other, such as a cache's, has to see the unedited page that its ETag stands for.
func unwrapPassive(w http.ResponseWriter) http.ResponseWriter {
	for isPassive(w) {
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			break
		}
		w = wrapper.Unwrap()
	}
	return w
}

var headersPackage = reflect.TypeFor[headers.Handler]().PkgPath()

// isPassive reports whether w is the wrapper of Caddy's metrics, or that of its
// header directive, whose type is not exported.
func isPassive(w http.ResponseWriter) bool {
	if recorder, ok := w.(caddyhttp.ResponseRecorder); ok {
		return recorder.Buffer() == nil
	}
	t := reflect.TypeOf(w)
	return t.Kind() == reflect.Pointer && t.Elem().PkgPath() == headersPackage
}
