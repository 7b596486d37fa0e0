package site

import (
	"testing"

	"github.com/caddyard/caddy-ard/internal/web"
)

func TestASiteKeepsTheManifestsOfItsLatestOrigins(t *testing.T) {
	s := new(site)
	has := func(port uint16) bool {
		_, ok := s.findManifest(1, &web.Origin{Port: port})
		return ok
	}
	for port := range uint16(maxOrigins) {
		s.addManifest(cachedManifest{sum: 1, port: port})
	}
	has(0)
	s.addManifest(cachedManifest{sum: 1, port: maxOrigins})
	for port := range uint16(maxOrigins + 1) {
		if got := has(port); got != (port != 1) {
			t.Errorf("the manifest for port %d is kept: %t", port, got)
		}
	}
	s.addManifest(cachedManifest{sum: 3})
	if has(0) || len(s.older) > 0 {
		t.Error("manifests from other copies are kept")
	}
}
