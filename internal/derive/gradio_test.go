package derive

import (
	"slices"
	"testing"
)

func TestGradiosOwnRoutesAreLeftOut(t *testing.T) {
	const gradio, config = `"/gradio_api/queue/join": {"post": {"operationId": "join"}}, `, `"/config": {"get": {"operationId": "config"}}`
	for paths, want := range map[string][]string{
		gradio + config: nil,
		gradio + config + `, "/poems": {"get": {"operationId": "poems"}}`:                                                   {"poems"},
		gradio + `"/assets/{path}": {"get": {"operationId": "files"}}, "/assets/{id}": {"put": {"operationId": "revalue"}}`: {"revalue"},
		config: {"config"},
	} {
		doc, err := Read([]byte(`{"openapi": "3.1.0", "info": {}, "paths": {`+paths+`}}`), Location{Host: "shop.example", Path: "/openapi.json"})
		if err != nil {
			t.Fatal(err)
		}
		if got := doc.Self.Capabilities; !slices.Equal(got, want) || doc.IsPlumbing != (want == nil) {
			t.Errorf("%s: got %q, and IsPlumbing is %t", paths, got, doc.IsPlumbing)
		}
	}
}
