package api

import (
	"testing"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

func TestAPublisherCannotTakeOverThePrefix(t *testing.T) {
	for members, want := range map[string]string{
		``:                                    `"@context":` + ownContext,
		`,"@context":"https://a.localhost/c"`: `"@context":["https://a.localhost/c",` + ownContext + `]`,
		`,"` + namespace + `status":"up"`:     `"@context":` + ownContext,

		`,"data":{"@context":1}`: `"data":{"@context":1},"@context":` + ownContext,
		`,"@context":[null,{"@protected":true,"c\u0061ddyard":"urn:x:","caddyard:status":null,"c":"urn:c:"}]`: `"@context":[null,{"@protected":true,"c":"urn:c:"},` + ownContext + `]`,
		`,"x:status":"up","@context":{"x":"` + namespace + `"}`:                                               `"@context":[{"x":"` + namespace + `"},` + ownContext + `]`,
	} {
		got := withOwnMembers(index.Hit{JSON: []byte(`{"identifier":"a"` + members + `}`)}, Status{State: index.Down})
		if want = `{"identifier":"a",` + want + `,"caddyard:status":{"state":"down"}}`; string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
