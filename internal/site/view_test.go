package site

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// The test holds the turn for heavy work, as another tenant's huge document would.
func TestOnlyAHeavySitesManifestWaitsForItsTurn(t *testing.T) {
	b := startBlock(t, Config{LinkedData: true, Tenant: &Tenant{Load: func(_ context.Context, host, _ string) (Document, error) {
		padding := map[string]int{"heavy.example": heavy}[host]
		return Document{Body: []byte(smallDocument + strings.Repeat(" ", padding))}, nil
	}}}, NewCache())
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	known, newPort := Origin{Host: "heavy.example"}, Origin{Host: "heavy.example", Port: 81}
	b.Manifest(r, known)

	heavyTurn <- struct{}{}
	if b.Manifest(r, Origin{Host: "light.example"}).Edition == nil || b.Manifest(r, known).Edition == nil {
		t.Error("a manifest that needs no heavy work is missing")
	}
	if b.Page(r, newPort).Advertised() {
		t.Error("a page has an edition that cannot have been built")
	}
	<-heavyTurn
	if v := b.Manifest(r, newPort); v.Edition == nil || !strings.Contains(string(v.Edition.Body), "heavy.example:81") {
		t.Errorf("got %+v", v)
	}
}
