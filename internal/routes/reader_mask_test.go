package routes

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

func TestARepeatedHeaderIsMaskedHoweverTheBodyArrives(t *testing.T) {
	reader := &Reader{Header: http.Header{
		"Authorization": {"Basic YW5uOmh1bnRlcjI="}, "X-Key": {"ab/cd+ef="}, "Cookie": {"lang=en; id=0123456789abcdef"}, "X-Team": {"sales"},
	}}
	padding := strings.Repeat("sales, ", 100)
	for _, secret := range []string{"Basic YW5uOmh1bnRlcjI=", `YW5uOmh1bnRlcjI\u003d`, "hunter2", "ab/cd+ef=", `ab\/cd\u002Bef=`, "ab%2Fcd%2bef%3D", "ab/cd&#43;ef=", "0123456789abcdef"} {
		around := func(text string) string { return text + padding + text + "\n" + padding + text }
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		_, _ = io.WriteString(w, around(secret))
		_ = w.Close()
		for name, body := range map[string]io.Reader{
			"whole": strings.NewReader(around(secret)), "bytes": iotest.OneByteReader(strings.NewReader(around(secret))), "gzip": &zipped,
		} {
			resp := &http.Response{Header: http.Header{"Content-Encoding": {name}, "Etag": {secret}}, Body: io.NopCloser(body)}
			reader.secrets().MaskResponse(resp)
			masked := strings.Repeat("x", len(secret))
			if got, err := io.ReadAll(resp.Body); string(got) != around(masked) || err != nil || resp.Header.Get("Etag") != masked {
				t.Errorf("%s, %s: got %q, %v and the ETag %s", secret, name, strings.ReplaceAll(string(got), padding, "…"), err, resp.Header.Get("Etag"))
			}
		}
	}
}
