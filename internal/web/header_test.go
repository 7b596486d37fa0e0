package web

import (
	"net/http"
	"testing"
	"time"
)

func TestLink(t *testing.T) {
	for header, want := range map[string]string{
		`</a>; rel=ard`: "/a",
		`</s.css>; rel=preload, </a,b;c>; REL="x  ARD"`:  "/a,b;c",
		`</a>; title="x, </b>; rel=ard"; rel=help`:       "",
		`</a>; title="\"; rel=ard"`:                      "",
		`</a?rel=ard>; rel="standard", </b>; rel="card"`: "",
	} {
		if got := Links([]string{header}, "ard"); First(got) != want || (len(got) > 0) != (want != "") {
			t.Errorf("%s: got %q", header, got)
		}
	}
}

func TestQuality(t *testing.T) {
	for header, want := range map[string]float64{
		"": 0, "br": 0, "GZIP": 1, "br, gzip ; q=0.5": 0.5, "*": 1, "*, gzip;q=0": 0, "gzip;q=0, *": 0, "gzip;q=x": 0,
	} {
		if got := Quality([]string{header}, "gzip", "*"); got != want {
			t.Errorf("%q: got %v; want %v", header, got, want)
		}
	}
}

func TestRetryAfterIsNeverNegative(t *testing.T) {
	for value, want := range map[string]time.Duration{"": 0, "soon": 0, "-5": 0, "Mon, 01 Jan 2001 00:00:00 GMT": 0, "120": 2 * time.Minute} {
		if got, _ := RetryAfter(http.Header{"Retry-After": {value}}); got != want {
			t.Errorf("%q: got %s, want %s", value, got, want)
		}
	}
}
