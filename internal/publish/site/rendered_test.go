package site

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/web"
)

func TestEveryFormatSendsTheSameBytes(t *testing.T) {
	noise := make([]byte, 2*maxPlain)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	for _, text := range [][]byte{noise, []byte(strings.Repeat(smallEntry, maxPlain))} {
		for _, size := range []int{1, 20, minGzip - 1, minGzip, maxPlain - 1, maxPlain, 2 * maxPlain} {
			body := text[:size]
			forms := []*Rendered{NewRendered(body), newRendered(body, true)}
			if packed := forms[1].pack(); packed != "" {
				forms = append(forms, unpack(packed))
			}
			for i, r := range forms {
				if r.ETag != forms[0].ETag || r.Size() != size || !bytes.Equal(r.bytes(), body) {
					t.Errorf("form %d of %d bytes has the ETag %s and the size %d, or another body", i, size, r.ETag, r.Size())
				}
				var unzipped bytes.Buffer
				_, _ = source.Gunzip(&unzipped, bytes.NewReader(r.Gzip())) // which fails if there is no gzip
				if hasGzip := bytes.Equal(unzipped.Bytes(), body); hasGzip != (size >= minGzip) {
					t.Errorf("form %d of %d bytes has a right gzip: %t", i, size, hasGzip)
				}
			}
		}
	}
}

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
