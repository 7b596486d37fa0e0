// Package derive makes ARD entries from the documents that an app already serves: MCP
// server cards, A2A agent cards, OpenAPI files, skills, and the app's own manifest. It
// recognises a document by its body, and takes all text from the document itself.
package derive

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/manifest"
)

// MaxBytes is the size of the largest document that is read.
const MaxBytes = 16 << 20

const maxDepth = 1000

// ErrUnknown means that a body is none of the known documents. Any other error
// means that it is a broken one.
var ErrUnknown = errors.New("not a known kind of document")

// Kind is a family of document formats.
type Kind string

// These are the kinds. MCP, A2A and OpenAPI are also the default names of their entries.
const (
	MCP     Kind = "mcp"
	A2A     Kind = "a2a"
	OpenAPI Kind = "openapi"
	Skills  Kind = "skills"
	Skill   Kind = "skill"
	Catalog Kind = "catalog"
)

// Location says where a document was read.
type Location struct {
	Host string
	// Path is the path that was requested, and Final is the path after redirects.
	Path, Final string
	// Exclude names the operations that are left out of an OpenAPI file's entry.
	Exclude Exclusion
}

// Document holds the entries that were derived from one body. Their identifiers are short
// names, and their URLs may be relative.
type Document struct {
	Kind     Kind
	Manifest *manifest.Manifest
	Findings manifest.Findings
	// Self is the entry that points at the document itself. It is nil for a skills index,
	// which has no media type.
	Self *manifest.Entry

	// Endpoints holds up to 20 service addresses that the document gives to clients. Each is
	// an absolute URL or starts with a slash.
	Endpoints []string
	// Operation is the path of one operation of an OpenAPI file, such as /tickets/{id}.
	Operation string
	// IsPlumbing is set for an OpenAPI file that has only Gradio's own routes. It is not stored.
	IsPlumbing bool
	// Fingerprint identifies the document's content. It does not depend on whether the
	// document is JSON or YAML, on its path, or on the order of its members.
	Fingerprint string

	// origins says where the words of an OpenAPI file's entry came from.
	origins []origin

	// text and at are only set for a catalog. It is saved as it was received, so that
	// findings on a saved copy have the same line numbers.
	text string
	at   Location
}

// Read detects the kind of a document and derives its entries.
func Read(body []byte, at Location) (*Document, error) {
	at.Final = cmp.Or(at.Final, at.Path)
	text := jsondoc.ToUTF8(body)
	start := bytes.TrimLeft(text, " \t\r\n")
	if !bytes.HasPrefix(start, []byte("{")) {
		return readYAML(start, at)
	}
	root, notJSON := jsondoc.Parse(text, maxDepth)
	if notJSON != nil {
		if isFlowYAML(start, at) {
			return readOpenAPIYAML(start, at)
		}
		return nil, notJSON
	}
	doc := membersOf(root)
	var out *Document
	switch doc.kind(at) {
	case OpenAPI:
		return readOpenAPI(doc, manifest.TypeOpenAPI, at), nil
	case MCP:
		out = newDocument(MCP, mcpCardEntry(doc, at), at)
		out.Endpoints = mcpEndpoints(doc, at)
	case A2A:
		out = newDocument(A2A, agentCardEntry(doc, at), at)
		out.Endpoints = agentEndpoints(doc, at)
	case Skills:
		out = readSkillsIndex(doc, at)
	case Catalog:
		var err error
		if out, err = readCatalog(body, at); err != nil {
			return nil, err
		}
	default:
		return nil, ErrUnknown
	}
	out.Fingerprint = jsonFingerprint(root)
	return out, nil
}

// newDocument returns a Document with one entry, which points at the document.
func newDocument(kind Kind, e manifest.Entry, at Location) *Document {
	e.Identifier, e.URL = cmp.Or(e.Identifier, string(kind)), at.Path
	m := &manifest.Manifest{File: at.Path, Entries: []manifest.Entry{e}}
	return &Document{Kind: kind, Manifest: m, Self: &m.Entries[0]}
}
