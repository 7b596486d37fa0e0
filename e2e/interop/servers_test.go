package interop

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	official "github.com/modelcontextprotocol/registry/pkg/api/v0"
	"github.com/modelcontextprotocol/registry/pkg/model"
	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/internal/testbed/canned"
	"github.com/caddyard/caddy-ard/manifest"
)

// cards are in the shapes that publishers write. Several are not valid as a server.json.
var cards = []string{
	`{"remotes":[{"type":"streamable-http","url":"/mcp","supportedProtocolVersions":["2025-06-18"]},{"type":"sse","url":"/sse"},{"type":"websocket","url":"/ws"}]}`,
	`{"serverInfo":{"name":"old","version":"1.0"},"transport":{"type":"http","endpoint":"/mcp"},"authentication":{"required":true}}`,
	`{"description":"` + strings.Repeat("𝄞", 101) + `","version":"` + strings.Repeat("1", 256) + `","remotes":["https://ferry.localhost/a b"]}`,
	`{"remotes":[{"url":"https://{team}.ferry.localhost/{zone}","variables":{"zone":{"default":"eu"},"team":{"choices":["a",2],"format":"odd"}},
		"headers":[{"name":"X-Key","value":"Key {key}","variables":{"key":{"isSecret":"true"}}},{"value":"no name"},null]}]}`,
	`{"packages":[{"registryType":"npm","identifier":"@ferry/mcp","version":"latest","runtimeHint":"npx","runtimeArguments":["-y"],
		"packageArguments":[{"name":"--port","default":8080},{"type":"named"},{"type":"positional","name":"folder","isRepeated":true}],
		"environmentVariables":[{"name":"KEY","isRequired":true,"isSecret":true}]},{"registryType":"mcpb","identifier":"a","fileSha256":"short"}]}`,
	`{"packages":[{"registry_name":"pypi","name":"ferry","version":2,"transport":{"type":"streamable-http","url":"http://localhost:{port}/mcp"}}]}`,
}

// officialSchema reads the schema of server.json from the official registry's module.
func officialSchema(t *testing.T) *jsonschema.Resolved {
	t.Helper()
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/modelcontextprotocol/registry").Output()
	testbed.Must(t, err)
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "internal/validators/schemas", model.CurrentSchemaVersion+".json"))
	testbed.Must(t, err)
	var schema jsonschema.Schema
	testbed.Must(t, json.Unmarshal(text, &schema))
	resolved, err := schema.Resolve(nil)
	testbed.Must(t, err)
	return resolved
}

// decodeStrictly fails if a reply has a member that the official type lacks.
func decodeStrictly[T any](t *testing.T, resp testbed.Response) (value T) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(resp.Body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil || resp.Status != http.StatusOK {
		t.Fatalf("status %d, %v: %s", resp.Status, err, resp.Body)
	}
	return value
}

func TestServersHaveTheOfficialTypesAndSchema(t *testing.T) {
	var entries []string
	for i, card := range cards {
		entries = append(entries, fmt.Sprintf(`{"identifier":"urn:air:agent.localhost:a/%d:mcp","displayName":%q,"type":%q,"data":%s}`,
			i, strings.Repeat("Ferry ", 1+10*i), manifest.TypeMCP, card))
	}
	publisher := testbed.App(t, canned.Reply(http.StatusOK, `{"entries":[`+strings.Join(entries, ",")+`]}`, "Content-Type: application/json"))
	c := testbed.Site(t, "ard_registry {\ncrawl http://%s\ninspect off\n}", publisher)
	var got testbed.Response
	if !testbed.Within(func() bool { got = c.Get("/v0.1/servers"); return got.JSON("metadata.count") == fmt.Sprint(len(cards)) }) {
		t.Fatalf("not every card is listed: %s", got.Body)
	}

	schema := officialSchema(t)
	if schema.Validate(map[string]any{"name": "no slash", "description": "a", "version": "1"}) == nil {
		t.Fatal("the schema accepts an invalid name")
	}
	for _, server := range gjson.Get(got.Body, "servers.#.server").Array() {
		if err := schema.Validate(server.Value()); err != nil {
			t.Errorf("%v\nin %s", err, server)
		}
	}
	for _, record := range decodeStrictly[official.ServerListResponse](t, got).Servers {
		status := record.Meta.Official
		if record.Server.Schema != model.CurrentSchemaURL || status.Status != model.StatusActive || !status.IsLatest ||
			status.PublishedAt.IsZero() || status.StatusChangedAt.IsZero() || status.UpdatedAt.Before(status.PublishedAt) {
			t.Errorf("%s has the schema %s and the status %+v", record.Server.Name, record.Server.Schema, status)
		}
		path := "/v0.1/servers/" + url.PathEscape(record.Server.Name) + "/versions"
		all := decodeStrictly[official.ServerListResponse](t, c.Get(path))
		one := decodeStrictly[official.ServerResponse](t, c.Get(path+"/"+url.PathEscape(record.Server.Version)))
		if all.Metadata.Count != 1 || one.Server.Name != record.Server.Name {
			t.Errorf("%s has %+v and %+v", path, all, one)
		}
	}
}
