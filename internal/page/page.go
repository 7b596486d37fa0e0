// Package page advertises a site's manifest in the responses of its app: in the
// Link header, in a page's head and in robots.txt.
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

	"github.com/caddyard/caddy-ard/internal/inject"
	"github.com/caddyard/caddy-ard/internal/site"
	"github.com/caddyard/caddy-ard/manifest"
)

const (
	tagOpen  = `<link rel="` + manifest.Rel + `" href="`
	tagClose = manifest.Path + `">`
)

var relativeTag = []byte(tagOpen + tagClose)

// Markup is what goes into the head of a page.
type Markup struct {
	Site       site.Resolution
	Tag        bool
	LinkedData bool
}

// Edit calls next, and inserts the markup if the answer is a page.
func (m Markup) Edit(w *Writer, r *http.Request, next caddyhttp.Handler) (inject.Outcome, error) {
	var whole *http.Request
	if len(r.Header["Range"]) > 0 {
		whole = asReceived(r)
		whole.Header.Del("Range")
		whole.Header.Del("If-Range")
	}
	outcome, err := inject.Serve(w, r, inject.Edit{Rel: manifest.Rel, Markup: m.forHead, Suffix: m.suffix()}, next.ServeHTTP)
	if outcome != inject.SkipRange {
		return outcome, err
	}
	w.decided = true
	repeat(w.ResponseWriter, whole)
	return outcome, nil
}

func (m Markup) forHead(head inject.Head) []byte {
	var tag []byte
	switch {
	case !m.Tag || head.HasRel:
	case leadsElsewhere(head.Base, m.Site.Origin):
		// An origin holds nothing that HTML would need escaped.
		tag = []byte(tagOpen + m.Site.Origin.String() + tagClose)
	default:
		tag = relativeTag
	}
	if !m.LinkedData {
		return tag
	}
	return append(slices.Clip(tag), m.Site.Rendered.LinkedData...)
}

// leadsElsewhere reports whether a <base> would take a path to another origin.
func leadsElsewhere(base string, origin site.Origin) bool {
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
	other, _ := site.NewOrigin(u.Scheme == "https" || u.Scheme == "" && origin.HTTPS, u.Host)
	return other != origin
}

// suffix follows the markup, and is the same on every server of a cluster.
func (m Markup) suffix() string {
	follows := make([]byte, 0, 128)
	if origin := m.Site.Origin; m.Tag {
		follows = strconv.AppendBool(binary.BigEndian.AppendUint16(append(follows, origin.Host...), origin.Port), origin.HTTPS)
	}
	if m.LinkedData {
		follows = append(follows, m.Site.Rendered.ETag...)
	}
	sum := fnv.New32a()
	_, _ = sum.Write(follows) // a hash does not fail
	return string(strconv.AppendUint(append(follows[:0], "-ard"...), uint64(sum.Sum32()), 36))
}
