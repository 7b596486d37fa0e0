package derive

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestReadConnection(t *testing.T) {
	base := &url.URL{Scheme: "https", Host: "tides.example", Path: "/cards/mcp.json"}
	const plain = `{"remotes":[{"type":"streamable-http","url":"https://tides.example/mcp"}]}`
	for name, tt := range map[string]struct {
		card, want       string
		needsCredentials bool
	}{
		"relative":             {card: `{"remotes":[{"type":"http","url":"../mcp"}]}`, want: plain},
		"older card":           {card: `{"transport":{"type":"streamable-http","endpoint":"/mcp"}}`, want: plain},
		"transport by name":    {card: `{"transport":"http","url":"https://tides.example/mcp"}`, want: plain},
		"home page":            {card: `{"url":"https://tides.example/"}`, want: `{}`},
		"default":              {card: `{"remotes":[{"url":"https://{site}.example/mcp","variables":{"site":{"default":"tides"}}}]}`, want: plain},
		"unusable":             {card: `{"remotes":[{"url":"javascript:a()"},{"url":"https://a:b@c.example/"},{"type":"ws","url":"/ws"},{"url":"https://{a} b/"},7,"/mcp"]}`, want: plain},
		"too large":            {card: `{"remotes":[{"url":"/a","headers":[{"name":"A","value":"` + strings.Repeat("a", MaxConnection) + `"}]},"/mcp"]}`, want: plain},
		"package that is none": {card: `{"packages":[{"identifier":"a"},{"registryType":"npm","identifier":"a","transport":{"type":"sse"}}]}`, want: `{}`},
		"version and description": {
			card: `{"version":"1.0","serverInfo":{"version":2.1,"description":"High\nwater"}}`, want: `{"version":"2.1","description":"High water"}`,
		},
		"best first": {
			card: `{"remotes":["/sse","http://localhost:3000/mcp","/mcp"]}`,
			want: `{"remotes":[{"type":"streamable-http","url":"https://tides.example/mcp"},{"type":"sse","url":"https://tides.example/sse"},{"type":"streamable-http","url":"http://localhost:3000/mcp"}]}`,
		},
		"secret in the URL": {
			card: `{"remotes":[{"url":"/{key}/mcp","variables":{"key":{"isSecret":true}}}]}`, needsCredentials: true,
			want: `{"remotes":[{"type":"streamable-http","url":"https://tides.example/{key}/mcp","variables":{"key":{"isRequired":true,"isSecret":true}}}]}`,
		},
		"token in a header": {
			card: `{"remotes":[{"url":"/mcp","headers":[{"name":"Authorization","value":"Bearer {token}"}]}]}`, needsCredentials: true,
			want: `{"remotes":[{"type":"streamable-http","url":"https://tides.example/mcp","headers":[{"name":"Authorization","value":"Bearer {token}"}]}]}`,
		},
		"older authentication": {
			card: `{"endpoint":"/mcp","authentication":{"required":true}}`, needsCredentials: true,
			want: `{"remotes":[{"type":"streamable-http","url":"https://tides.example/mcp","headers":[{"name":"Authorization","isRequired":true,"isSecret":true}]}]}`,
		},
		"package in snake case": {
			card: `{"packages":[{"registry_type":"npm","identifier":"tides","version":"latest","package_arguments":[{"name":"--port","default":80},{"type":"positional"}],
				"environment_variables":[{"name":"KEY","is_required":true,"is_secret":true}]}]}`, needsCredentials: true,
			want: `{"packages":[{"registryType":"npm","identifier":"tides","transport":{"type":"stdio"},` +
				`"packageArguments":[{"type":"named","name":"--port","default":"80"},{"type":"positional","valueHint":"value"}],"environmentVariables":[{"name":"KEY","isRequired":true,"isSecret":true}]}]}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			// A registry stores the result, and reads that as a card.
			for _, card := range []string{tt.card, tt.want} {
				c := ReadConnection(gjson.Parse(card), base)
				if got, err := json.Marshal(c); err != nil || string(got) != tt.want || c.NeedsCredentials() != tt.needsCredentials {
					t.Errorf("got %s, %v, credentials %t\nwant %s", got, err, c.NeedsCredentials(), tt.want)
				}
			}
		})
	}
	if c := ReadConnection(gjson.Parse(`{"remotes":["/mcp"]}`), nil); c.IsKnown() {
		t.Errorf("a relative address without a base gives %+v", c)
	}
}
