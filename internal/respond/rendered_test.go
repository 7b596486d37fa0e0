package respond

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/web"
)

func TestEveryFormatSendsTheSameBytes(t *testing.T) {
	noise := make([]byte, 2*maxPlain)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	for _, text := range [][]byte{noise, []byte(strings.Repeat(`{"identifier":"a"}`, maxPlain))} {
		for _, size := range []int{1, 20, minGzip - 1, minGzip, maxPlain - 1, maxPlain, 2 * maxPlain} {
			body := text[:size]
			forms := []*Rendered{Render(body, false), Render(body, true)}
			if packed := forms[1].Pack(); packed != "" {
				forms = append(forms, Unpack(packed))
			}
			for i, r := range forms {
				if r.ETag != forms[0].ETag || r.size != size || !bytes.Equal(r.Bytes(), body) {
					t.Errorf("form %d of %d bytes has the ETag %s and the size %d, or another body", i, size, r.ETag, r.size)
				}
				var unzipped bytes.Buffer
				_, _ = web.Gunzip(&unzipped, bytes.NewReader(r.gzipped())) // which fails if there is no gzip
				if hasGzip := bytes.Equal(unzipped.Bytes(), body); hasGzip != (size >= minGzip) {
					t.Errorf("form %d of %d bytes has a right gzip: %t", i, size, hasGzip)
				}
			}
		}
	}
}
