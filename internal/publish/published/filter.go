package published

import (
	"context"

	"github.com/caddyard/caddy-ard/internal/publish/site"
	"github.com/caddyard/caddy-ard/internal/web"
)

// Filter chooses the sites of a list. The zero value passes all.
type Filter struct {
	// State, if set, is the state that a site must be in.
	State site.State
	// Errors asks for the sites with errors, and Stale for those with a stale copy. If both are
	// set, a site needs only one of them.
	Errors, Stale bool
}

func (f Filter) passes(s site.Summary) bool {
	hasProblem := f.Errors && s.Errors > 0 || f.Stale && s.Stale
	return (f.State == "" || s.State == f.State) && (hasProblem || !f.Errors && !f.Stale)
}

// rulesOut reports whether a host's own block shows that the host does not pass. Asking that is
// much cheaper than matching the routes.
func (f Filter) rulesOut(ctx context.Context, host Host) bool {
	if f == (Filter{}) || host.block == nil || host.block.PrivateTwin(host.Name) != nil {
		return false
	}
	state, _ := host.block.State(ctx, host.Name)
	switch {
	case state == site.Off: // A later block may still serve the host.
		return false
	case f.State != "" && state != f.State:
		return true
	case state == site.Unread:
		return !f.passes(host.block.Summarize(ctx, web.Origin{Host: host.Name, HTTPS: true}))
	}
	// For any other origin than the last, the block would build a manifest.
	origin, inUse := host.block.LastOrigin(host.Name)
	return inUse && !f.passes(host.block.Summarize(ctx, origin))
}
