package manifest_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/manifest"
)

func TestURLsThatRunCodeAreLeftOut(t *testing.T) {
	for ref, runsCode := range map[string]bool{
		"javascript:alert(1)": true, "JaVaScRiPt:alert(1)": true, "javascript://shop.example.com/%0Aalert(1)": true,
		" \x01javascript:alert(1)": true, "\u00a0javascript:alert(1)": true, "java\tscr\nipt\r:alert(1)": true,
		"vbscript:msgbox(1)": true, "view-source:javascript:alert(1)": true, "blob:https://shop.example.com/1": true,
		"data:text/html,x": true, "DATA: Text/HTML ;base64,eA==": true, "data:application/xhtml+xml,x": true,
		"data:text/xml,x": true, "data:text/javascript,x": true, "data:unknown/unknown,x": true, "data:image/svg+xml,x": true,

		"https://shop.example.com/javascript:x": false, "/javascript": false, "wss://shop.example.com/a": false,
		"data:application/json,%7B%7D": false, "data:,text/html": false, "data:image/png;base64,eA==": false,
	} {
		encoded, _ := json.Marshal(ref)
		text := string(encoded)
		catalog := func(data string) with { return with{"type": `"` + manifest.TypeCatalog + `"`, "url": "", "data": data} }
		for _, author := range []manifest.Author{manifest.Untrusted, manifest.Operator} {
			for _, changes := range []with{
				{"url": text},
				{"trustManifest": `{"identity":"did:key:z6Mk","attestations":[{"uri":` + text + `}]}`},
				catalog(`{"entries":[{"url":` + text + `}]}`),
				catalog(`{"entries":[{"data":{"entries":[{"url":"/a","URL":` + text + `}]}}]}`),
				catalog(`{"host":{"documentationUrl":` + text + `},"entries":[]}`),
			} {
				if served, findings := publish(document(entry(changes)), author); strings.Contains(served, `"identifier"`) == runsCode {
					t.Errorf("%v: got %s and %v", changes, served, findings)
				}
			}
			for _, member := range []string{"documentationUrl", "logoUrl"} {
				isImage := member == "logoUrl" && ref == "data:image/svg+xml,x"
				served, findings := publish(`{"host":{"displayName":"Shop","`+member+`":`+text+`},"entries":[]}`, author)
				if strings.Contains(served, member) == (runsCode && !isImage) {
					t.Errorf("%s %q: got %v and %v", member, ref, served, findings)
				}
			}
		}
	}
}
