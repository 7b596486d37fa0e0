package caddyard

import (
	"net/http"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/publish/published"
	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/manifest"
)

// manifestBlock returns the block that answers an admitted request for the manifest, and whether
// the answer is private.
func (h *Handler) manifestBlock(r *http.Request, host, standsFor string) (block *site.Block, private bool) {
	private = h.gate.IsPrivate(r, "") || standsFor != "" && h.gate.IsPrivate(r, standsFor)
	switch twin := h.sites.PrivateTwin(host); {
	case twin == nil:
	case h.reader.Equal(routes.ReaderOf(r)): // A local registry could read all of it for itself.
		return twin, true
	case h.Public, private && h.gate.ShowsPrivate(r, standsFor):
		return twin, private
	case private:
		h.doubts.Do(func() {
			f := published.WithheldFromRequest
			h.logger.Warn("manifest warning", zap.String("host", host), zap.String("code", string(f.Code)), zap.Stringer("finding", f))
		})
	}
	return h.sites, private
}

// pageBlock returns the block whose manifest a page advertises, or nil, and whether the page may have
// its entries. Those of a private site stay out of its pages, since some of those may be public.
func (h *Handler) pageBlock(r *http.Request, host string, wantsEntries bool) (block *site.Block, withEntries bool) {
	switch twin := h.sites.PrivateTwin(host); {
	case twin == nil:
		block = h.sites
	case h.Public:
		block = twin
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		return nil, false // The gate remembers one answer, so each other method would cost a call of forward_auth.
	case h.gate.Outsider(r, manifest.Path) != routes.Open:
		return twin, false
	default:
		block = h.sites
	}
	return block, wantsEntries && !h.gate.IsPrivate(r, manifest.Path)
}
