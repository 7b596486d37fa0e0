package searchpage

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"html/template"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/api"
)

// maxWays is how many of a server's remotes and packages are shown.
const maxWays = 8

// way is one way to use an MCP server: at a remote, or by running a package.
type way struct {
	// Endpoint is the address of a remote, or where a package listens once it runs.
	Endpoint string
	IsSSE    bool
	// Package names one. Run is the command that starts it, and Download the URL of a bundle.
	Package, Run, Download string

	NeedsCredentials, HasHeaders bool
	Settings                     []setting
	// HasBlanks is set if the user must edit the commands. There are no Links then.
	HasBlanks bool
	Links     []installLink
	Commands  []command
}

// setting is a header, a variable or an argument that the user should know of.
type setting struct {
	Kind, Name, Value, Description string
	IsRequired, IsSecret           bool
}

type installLink struct {
	Client string
	URL    template.URL
}

type command struct{ Client, Line string }

// clientConfig is a server in the configuration of VS Code or Cursor.
type clientConfig struct {
	Name    string            `json:"name,omitempty"`
	Type    string            `json:"type,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}

// nameFor returns the name under which a client keeps an entry's server. It starts with the
// publisher's, so that a stranger's "github" does not replace the one that the user has.
func nameFor(identifier string) string {
	publisher := manifest.Entry{Identifier: identifier}.Publisher()
	owner, _, _ := strings.Cut(hostname.RegisteredDomain(publisher), ".")
	_, name, _ := strings.Cut(strings.TrimPrefix(identifier, "urn:air:"), ":")
	return serverName(owner + " " + name)
}

// waysTo returns the ways to use a server, the best first.
func waysTo(name string, c derive.Connection) (ways []way) {
	for _, remote := range c.Remotes {
		if len(ways) < maxWays && endpointURL(remote.URL) != "" {
			ways = append(ways, remoteWay(name, remote))
		}
	}
	for _, p := range c.Packages[:min(len(c.Packages), maxWays-len(ways))] {
		ways = append(ways, packageWay(name, p))
	}
	return ways
}

func remoteWay(name string, remote derive.Transport) way {
	w := way{Endpoint: endpointURL(remote.URL), IsSSE: remote.Type == derive.SSE, NeedsCredentials: remote.NeedsCredentials(), HasBlanks: len(remote.Variables) > 0}
	for _, variable := range slices.Sorted(maps.Keys(remote.Variables)) {
		in := remote.Variables[variable]
		in.Name, in.IsRequired = "{"+variable+"}", true
		w.addSettings("in the address", in)
	}
	w.addSettings("header", remote.Headers...)
	headers, flags := fixedHeaders(remote.Headers)
	w.HasHeaders = len(headers) < len(remote.Headers)

	transport := "http"
	if w.IsSSE {
		transport = "sse"
	}
	w.addCommand("Claude Code", append([]string{"claude", "mcp", "add", "--transport", transport, name, w.Endpoint}, flags...)...)
	if !w.IsSSE && len(headers) == 0 { // Codex speaks only streamable HTTP, and has no flag for a header.
		w.addCommand("Codex", "codex", "mcp", "add", name, "--url", w.Endpoint)
	}
	// Without the scope, Gemini CLI refuses in a folder that the user has not marked as trusted.
	w.addCommand("Gemini CLI", append([]string{"gemini", "mcp", "add", "--transport", transport, name, w.Endpoint, "--scope", "user"}, flags...)...)
	w.addEditors(clientConfig{Name: name, Type: transport, URL: w.Endpoint, Headers: headers})
	return w
}

// plainHeader has nothing that a client would replace with one of the user's environment variables.
var plainHeader = regexp.MustCompile(`^\w[\w-]*: [\w .,:;=/+@-]{1,200}$`)

// fixedHeaders returns the required headers whose values are known, for a configuration and as flags.
func fixedHeaders(inputs []derive.Input) (headers map[string]string, flags []string) {
	headers = map[string]string{}
	for _, in := range inputs[:min(len(inputs), maxItems)] {
		value, isComplete := in.Text()
		line := in.Name + ": " + value
		if isComplete && !in.IsSecret && (in.IsRequired || in.Value != "") && !strings.Contains(in.Name, ":") && plainHeader.MatchString(line) {
			headers[in.Name], flags = value, append(flags, "--header", line)
		}
	}
	return headers, flags
}

func (w *way) addSettings(kind string, inputs ...derive.Input) {
	for _, in := range inputs[:min(len(inputs), maxItems)] {
		value, _ := in.Text()
		name := cmp.Or(in.Name, in.ValueHint, "value")
		w.Settings = append(w.Settings, setting{kind, labelOf(name), api.Shorten(value, maxLabel), api.Shorten(in.Description, maxSummary), in.IsRequired, in.IsSecret})
	}
}

func (w *way) addCommand(client string, words ...string) {
	if line := commandLine(words...); line != "" {
		w.Commands = append(w.Commands, command{client, line})
	}
}

// addEditors adds the command for VS Code, and the links for it and for Cursor.
func (w *way) addEditors(config clientConfig) {
	encode := func(config clientConfig) []byte {
		encoded, _ := json.Marshal(config) // It holds only strings.
		return encoded
	}
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	name, forVSCode := config.Name, string(encode(config))
	w.addCommand("VS Code", "code", "--add-mcp", forVSCode)
	if w.HasBlanks {
		return
	}
	config.Name, config.Type = "", ""
	forCursor := base64.StdEncoding.EncodeToString(encode(config))
	//nolint:gosec // The schemes are fixed, and the rest is escaped.
	w.Links = []installLink{
		{"VS Code", template.URL("vscode:mcp/install?" + escape(forVSCode))},
		{"Cursor", template.URL("cursor://anysphere.cursor-deeplink/mcp/install?name=" + escape(name) + "&config=" + escape(forCursor))},
	}
}
