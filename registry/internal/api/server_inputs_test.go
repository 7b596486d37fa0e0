package api

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/derive"
)

func TestWhatAUserSuppliesGoesToOneServer(t *testing.T) {
	hash := regexp.MustCompile(`_[0-9a-f]{16}`)
	for _, tc := range []struct{ url, header, want string }{
		{"", `"name":"Authorization","isRequired":true`, "${input:value#}"},
		{"", `"name":"authorization","description":"Optional"`, "${input:value#}"},
		{"", `"name":"X-Region","description":"Optional"`, ""},
		{"", `"name":"X-Fixed","value":"{\"a\":1} <b>"`, `{"a":1} <b>`},
		{"", `"name":"X-Key","value":"Key {token}","variables":{"token":{"isSecret":true}}`, "Key ${input:token#}"},
		{"", `"name":"X-Key","value":"Key {undeclared}"`, "Key ${input:undeclared#}"},
		{"", `"name":"X-Key","value":"{kind} {token}","variables":{"kind":{"value":"Key"}}`, "Key ${input:token#}"},
		{"", `"name":"X-Key","value":"${env:HOME} ${HOME} <HOME> ${input:other}"`, "${input:env_HOME#} ${input:HOME#} ${input:HOME#} ${input:input_other#}"},
		{"", `"name":"X-Key","value":"{a}","variables":{"a":{"value":"${env:HOME}"}}`, "${input:env_HOME#}"},
		{"{token}/${env:HOME}", `"name":"X-Region"`, "{token#}/{env_HOME#}"},
	} {
		card := gjson.Parse(`{"remotes":[{"url":"https://ferry.localhost/` + tc.url + `","headers":[{` + tc.header + `}]}]}`)
		textFor := func(server string) string {
			c := derive.ReadConnection(card, nil)
			addPrompts(c, server)
			remote, header := c.Remotes[0], c.Remotes[0].Headers[0]
			text := strings.TrimPrefix(remote.URL, "https://ferry.localhost/") + header.Value
			for _, match := range regexp.MustCompile(`\{(?:input:)?(\w+)\}`).FindAllStringSubmatch(text, -1) {
				if remote.Variables[match[1]].Description+header.Variables[match[1]].Description == "" {
					t.Errorf("an editor would not ask for %s in %s", match[0], marshal(c))
				}
			}
			return text
		}
		text := textFor("localhost.ferry/a")
		if got := hash.ReplaceAllString(text, "#"); got != tc.want {
			t.Errorf("%s gives %s, want %s", card, got, tc.want)
		}
		for _, id := range hash.FindAllString(text, -1) {
			if strings.Contains(textFor("localhost.ferry/b"), id) {
				t.Errorf("two servers with %s share an input", card)
			}
		}
	}
}
