package site

import (
	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/manifest"
)

const codeReaderRefused manifest.Code = "reader-refused"

// A directive with read_as has two blocks. One reads the app as an outsider, as if the option
// were not there. Its private twin reads as the option says. They have caches of their own, and
// the twin saves nothing of the app. So no reload or restart can turn a private copy into a
// public one, and the only decision is which of the two answers a request.

// AddPrivateTwin gives the block a twin that reads the app as reader, into cache.
func (b *Block) AddPrivateTwin(reader *routes.Reader, cache *Cache) (err error) {
	env := b.env
	env.reader, env.Cache = reader, cache
	b.twin, err = New(b.cfg, env)
	return err
}

// Reader returns the client that read_as names, or nil.
func (b *Block) Reader() *routes.Reader {
	if b.twin == nil {
		return nil
	}
	return b.twin.env.reader
}

// PrivateTwin returns the block that reads a host's app as read_as says, or nil if there is none.
// The configuration must name the host. Any other may be a tenant's, or made up by a client, and
// lead to an app that must not get the header.
func (b *Block) PrivateTwin(host string) *Block {
	if b.twin == nil || directive.HasHost(host) || !b.env.Names(host) && host != b.cfg.Identity.Origin.Host {
		return nil
	}
	return b.twin
}
