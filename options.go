package caddyard

// Host says who publishes the manifest.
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

// Entry is one resource that the site offers. It needs one of url, data,
// data_file and from.
//
// Its JSON values are strings that hold JSON text, because Caddy would drop
// `"@id"` from objects, sort their keys and round large integers.
type Entry struct {
	// A name such as `search` or `mcp:search`, or a full `urn:air:` identifier. Required.
	Name string `json:"name,omitempty"`

	// The name shown to people. Required without from.
	DisplayName string `json:"display_name,omitempty"`

	// A media type, or `mcp`, `a2a`, `openapi`, `skill`, `catalog` or `registry`.
	// Required without from.
	Type string `json:"type,omitempty"`

	// The URL or path of the document that describes the resource.
	URL string `json:"url,omitempty"`

	// The document itself: the text of a JSON object.
	Data string `json:"data,omitempty"`

	// The path of a file that holds the document.
	DataFile string `json:"data_file,omitempty"`

	// The path at which the app serves the document. It becomes the URL, and the
	// document fills in the members that are missing here. If the path is that of an
	// MCP server, the entry gets a card for it as its data.
	From string `json:"from,omitempty"`

	// What the resource does.
	Description string `json:"description,omitempty"`

	// Two to five requests as a user would word them. Registries search these.
	Queries []string `json:"queries,omitempty"`

	// The names of its tools, skills or operations.
	Capabilities []string `json:"capabilities,omitempty"`

	// Keywords to filter by.
	Tags []string `json:"tags,omitempty"`

	// The version of the resource.
	Version string `json:"version,omitempty"`

	// When it last changed: a date, or an RFC 3339 timestamp.
	UpdatedAt string `json:"updated_at,omitempty"`

	// Metadata, in order.
	Metadata []Metadata `json:"metadata,omitempty"`

	// Any other members, such as trustManifest, in order.
	Members []Member `json:"members,omitempty"`
}

// Metadata is one key of an entry's metadata.
type Metadata struct {
	// The key. Required.
	Key string `json:"key"`

	// The value, as a string.
	Value string `json:"value,omitempty"`

	// In place of value: the JSON text of a number or boolean.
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
	// Paths to try before the usual ones.
	Paths []string `json:"paths,omitempty"`
}

// Pages selects pages by the path that the client asked for.
type Pages struct {
	// Patterns, as for Caddy's path matcher. Default: `/`.
	Paths []string `json:"paths,omitempty"`

	// Selects no page.
	Off bool `json:"off,omitempty"`
}

// The values of Handler.Legacy.
const (
	legacyRedirect = "redirect"
	legacyServe    = "serve"
	legacyOff      = "off"
)
