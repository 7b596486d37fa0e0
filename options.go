package caddyard

import "net/http"

// Host describes who publishes the manifest.
type Host struct {
	// The publisher's name. Required.
	DisplayName string `json:"display_name,omitempty"`

	// An identity for the publisher, such as `did:web:example.com`.
	Identifier string `json:"identifier,omitempty"`

	// The URL or path of the documentation.
	DocumentationURL string `json:"documentation_url,omitempty"`

	// The URL or path of a logo.
	LogoURL string `json:"logo_url,omitempty"`
}

// Entry is one resource that the site offers. It needs exactly one of `url`, `data`,
// `data_file` and `from`.
//
// JSON documents are given as strings that hold JSON text. If they were objects, Caddy
// would drop their `"@id"`, sort their keys and round large integers.
type Entry struct {
	// A name such as `search` or `search:mcp`, or a full `urn:air:` identifier. Required.
	Name string `json:"name,omitempty"`

	// The name shown to people. Required unless `from` is set.
	DisplayName string `json:"display_name,omitempty"`

	// The media type of the document that describes the resource, or one of the
	// shorthands `mcp`, `a2a`, `openapi`, `skill`, `catalog` or `registry`.
	// Required unless `from` is set.
	Type string `json:"type,omitempty"`

	// The URL or path of the document that describes the resource, such as a server card
	// or an OpenAPI file. It is not the address of the service itself.
	URL string `json:"url,omitempty"`

	// The describing document itself, as the text of a JSON object.
	Data string `json:"data,omitempty"`

	// The path of a file that holds the describing document. Edits take effect without
	// a reload.
	DataFile string `json:"data_file,omitempty"`

	// The path at which the app serves the document. It becomes the URL, and the
	// document fills in the members that are missing here. If the path is that of an
	// MCP server, the entry gets a card for it as its data.
	From string `json:"from,omitempty"`

	// What the resource does.
	Description string `json:"description,omitempty"`

	// Two to five example requests, worded as a user would word them. Registries match
	// searches against these.
	Queries []string `json:"queries,omitempty"`

	// The names of its tools, skills or operations.
	Capabilities []string `json:"capabilities,omitempty"`

	// Keywords by which clients can filter entries.
	Tags []string `json:"tags,omitempty"`

	// The version of the resource.
	Version string `json:"version,omitempty"`

	// When the resource last changed: a date, or an RFC 3339 timestamp.
	UpdatedAt string `json:"updated_at,omitempty"`

	// Additional keys and values. They are served in this order.
	Metadata []Metadata `json:"metadata,omitempty"`

	// Members of the entry that have no field here, such as `trustManifest`. They are
	// served in this order.
	Members []Member `json:"members,omitempty"`
}

// Metadata is one key of an entry's metadata.
type Metadata struct {
	// The key. Required.
	Key string `json:"key"`

	// The value, as a string.
	Value string `json:"value,omitempty"`

	// The JSON text of a number or a boolean, to use instead of `value`.
	JSON string `json:"json,omitempty"`
}

// Member is a member of an entry that has no option of its own.
type Member struct {
	// The member's name. Required.
	Name string `json:"name"`

	// The JSON text of its value. Required.
	Value string `json:"value"`
}

// Discover says where to look for the app's documents.
type Discover struct {
	// Paths to request before the usual ones, such as `/api/spec.json`.
	Paths []string `json:"paths,omitempty"`
}

// ReadAs names a client that the site's rules let in. It needs an address, a header or both.
type ReadAs struct {
	// The address that the requests seem to come from. It is only a label, and is never dialled.
	// Default: an outsider's.
	IP string `json:"ip,omitempty"`

	// Headers to send through the site's own routes, such as Authorization.
	Headers http.Header `json:"headers,omitempty"`
}

// Pages selects pages by the path that the client asked for.
type Pages struct {
	// Path patterns, with the syntax of Caddy's path matcher. Default: `/`.
	Paths []string `json:"paths,omitempty"`

	// If true, no page is selected. It cannot be combined with `paths`.
	Off bool `json:"off,omitempty"`
}

// The values of Handler.Legacy.
const (
	legacyRedirect = "redirect"
	legacyServe    = "serve"
	legacyOff      = "off"
)
