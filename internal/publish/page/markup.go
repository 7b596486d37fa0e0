package page

import (
	"encoding/binary"
	"hash/fnv"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddyard/caddy-ard/internal/publish/inject"
	"github.com/caddyard/caddy-ard/internal/respond"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

const (
	tagOpen  = `<link rel="` + manifest.Rel + `" href="`
	tagClose = manifest.Path + `">`
)

var relativeTag = []byte(tagOpen + tagClose)

// Markup is what goes into the head of a page.
type Markup struct {
	Site respond.Resolution
	// Tag adds the <link rel="ard">.
	Tag bool
	// LinkedData adds the entries as JSON-LD. It needs Site.Rendered.
	LinkedData bool
	// Heads belongs to the handler, and speeds up the search for the end of the head.
	Heads *inject.HeadCache
}

// Edit calls next, and inserts the markup if the response is a page.
func (m Markup) Edit(w *Writer, r *http.Request, next caddyhttp.Handler) (inject.Outcome, error) {
	var withoutRange *http.Request
	if len(r.Header["Range"]) > 0 {
		withoutRange = routes.CloneOriginal(r)
		withoutRange.Header.Del("Range")
		withoutRange.Header.Del("If-Range")
	}
	outcome, err := inject.Serve(w, r, inject.Edit{Rel: manifest.Rel, Markup: m.render, Suffix: m.etagSuffix(), Heads: m.Heads}, next)
	if outcome != inject.SkipRange {
		return outcome, err
	}
	w.linkDecided = true // the repeated request adds its own Link header
	routes.Redispatch(w.ResponseWriter, withoutRange)
	return outcome, nil
}

// render returns the bytes to insert into a head.
func (m Markup) render(head inject.Head) []byte {
	var tag []byte
	if m.Tag && !head.HasRel {
		tag = relativeTag
		if isOtherOrigin(head.Base, m.Site.Origin) {
			// An origin has no characters that need escaping in HTML.
			tag = []byte(tagOpen + m.Site.Origin.String() + tagClose)
		}
	}
	if !m.LinkedData {
		return tag
	}
	return append(slices.Clip(tag), m.Site.Rendered.LinkedData...)
}

// isOtherOrigin reports whether the href of a <base> is on another origin.
func isOtherOrigin(base string, origin web.Origin) bool {
	if base == "" {
		return false
	}
	u, err := url.Parse(strings.ReplaceAll(strings.TrimSpace(base), `\`, "/"))
	if err != nil {
		return true
	}
	if u.Scheme == "" && u.Host == "" {
		return false
	}
	other, _ := web.NewOrigin(u.Scheme == "https" || u.Scheme == "" && origin.HTTPS, u.Host)
	return other != origin
}

// etagSuffix returns a hash of all that the markup depends on. It is the same on
// every server of a cluster, and clients keep it from one release to the next.
func (m Markup) etagSuffix() string {
	buf := make([]byte, 0, 128)
	if m.Tag {
		origin := m.Site.Origin
		buf = append(buf, origin.Host...)
		buf = binary.BigEndian.AppendUint16(buf, origin.Port)
		buf = strconv.AppendBool(buf, origin.HTTPS)
	}
	if m.LinkedData {
		buf = append(buf, m.Site.Rendered.ETag...)
	}
	sum := fnv.New32a()
	_, _ = sum.Write(buf) // a hash does not fail
	buf = append(buf[:0], "-ard"...)
	return string(strconv.AppendUint(buf, uint64(sum.Sum32()), 36))
}
