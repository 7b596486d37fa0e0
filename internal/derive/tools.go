package derive

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/mcpprobe"
)

// These limit an offer, as do maxDescription, maxSchema and, for all of its tools, MaxBytes.
const (
	maxTools    = 2000
	maxToolName = 256
)

// Tool is an MCP tool, an OpenAPI operation or an A2A skill. A registry stores it, so every later
// release must be able to read it.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Method and Path are set for an operation. Its URL is the offer's Endpoint followed by Path,
	// unless it has a server of its own, in which case Path is the whole URL.
	Method      string          `json:"method,omitempty"`
	Path        string          `json:"path,omitempty"`
	InputSchema json.RawMessage `json:"inputSchema,omitempty"`
}

// Parameters returns the names and descriptions of the tool's parameters, as text for a search.
func (t Tool) Parameters() string {
	var text []string
	for _, path := range []string{"properties", "properties.body.properties"} {
		for name, property := range jsondoc.Members(gjson.GetBytes(t.InputSchema, path)) {
			text = append(text, name, property.Get("description").Str)
		}
	}
	return shorten(strings.Join(text, " "), maxDescription)
}

// Offer is what a document or a live server lets a client do.
type Offer struct {
	Kind Kind
	// Tools has no name twice.
	Tools []Tool
	// Endpoint is the absolute http or https address to connect to, if that is known. For MCP it
	// is one for streamable HTTP, or else for SSE.
	Endpoint string
	// Connection is set for an MCP server card.
	Connection Connection
	// Cut says what was left out for a limit, or is empty.
	Cut string
}

// ReadOffer reads an MCP server card, an OpenAPI file or an A2A agent card. base is the URL that
// its relative addresses are resolved against. An operation that any of exclusions covers is left out.
func ReadOffer(body []byte, base *url.URL, exclusions ...Exclusion) (Offer, error) {
	at := Location{Path: base.Path, Final: base.String()}
	doc, err := parseWhole(body, at)
	if err != nil {
		return Offer{}, err
	}
	offer := Offer{Kind: doc.kind(at)}
	switch offer.Kind {
	case MCP:
		offer.Connection = connectionOf(doc, base)
		offer.Endpoint = cmp.Or(bestEndpoint(streamableEndpoints(doc, at), base), bestEndpoint(offer.Connection.SSEEndpoints(), base))
		offer.take(cardTools(doc))
	case A2A:
		offer.Endpoint = bestEndpoint(agentEndpoints(doc, at), base)
		offer.take(skillTools(doc))
	case OpenAPI:
		// The paths start with a slash.
		offer.Endpoint = strings.TrimRight(bestEndpoint(openAPIEndpoints(doc, at), base), "/")
		offer.take(operationTools(doc, offer.Endpoint, base, exclusions))
	default:
		return Offer{}, ErrUnknown
	}
	return offer, nil
}

// parseWhole parses JSON, or an OpenAPI file in YAML down to its schemas.
func parseWhole(body []byte, at Location) (object, error) {
	const yamlDepth = 64
	text := bytes.TrimLeft(jsondoc.ToUTF8(body), " \t\r\n")
	if bytes.HasPrefix(text, []byte("{")) {
		root, notJSON := jsondoc.Parse(text, maxDepth)
		if notJSON == nil {
			return membersOf(root), nil
		}
		if !isFlowYAML(text, at) {
			return nil, notJSON
		}
	} else if !isOpenAPIYAML(text) {
		return nil, ErrUnknown
	}
	return (&converter{forSchemas: true}).parse(withoutYAMLDirective(text), yamlDepth)
}

// LiveOffer returns the tools of a live server.
func LiveOffer(server *mcpprobe.Server) Offer {
	offer := Offer{Kind: MCP, Endpoint: server.URL.String()}
	var drafts []draft
	for _, tool := range server.Tools {
		drafts = append(drafts, mcpTool(tool.Name, cmp.Or(tool.Description, tool.Title), gjson.ParseBytes(tool.InputSchema)))
	}
	offer.take(drafts)
	return offer
}

// draft is a tool before the limits are applied.
type draft struct {
	Tool
	// input reads the tool's schema to a depth. It is nil if the tool has none.
	input func(r *schemaReader, depth int) schema
}

func mcpTool(name, description string, input gjson.Result) draft {
	d := draft{Tool: Tool{Name: name, Description: description}}
	if input.IsObject() {
		d.input = func(r *schemaReader, depth int) schema {
			r.references = references{"": membersOf(input)}
			s := r.read(input, depth)
			s.types = []string{"object"}
			return s
		}
	}
	return d
}

func cardTools(card object) (drafts []draft) {
	for _, item := range listedTools(card) {
		// A card writes "dynamic" instead of a list if its tools can change.
		if tool := membersOf(item); item.Str != "dynamic" {
			drafts = append(drafts, mcpTool(cmp.Or(tool["name"].Str, item.Str), cmp.Or(tool["description"].Str, tool["title"].Str), tool["inputSchema"]))
		}
	}
	return drafts
}

func skillTools(card object) (drafts []draft) {
	for _, item := range items(card["skills"]) {
		skill := membersOf(item)
		tool := Tool{Name: cmp.Or(shortText(skill["id"]), shortText(skill["name"]), shortText(item)), Description: skill["description"].Str}
		if label := shortText(skill["name"]); label != tool.Name {
			tool.Description = joinSummary(label, tool.Description)
		}
		drafts = append(drafts, draft{Tool: tool})
	}
	return drafts
}

// joinSummary puts a summary before a description, unless that starts with it.
func joinSummary(summary, description string) string {
	summary, description = strings.TrimSpace(summary), strings.TrimSpace(description)
	sentence := strings.TrimSuffix(summary, ".")
	if description == "" || strings.EqualFold(prefixBytes(description, len(sentence)), sentence) {
		return cmp.Or(description, summary)
	}
	return sentence + ". " + description
}

// take gives the offer its tools, within the limits. Schemas come last, so that large ones do not
// keep other tools from being found.
func (o *Offer) take(drafts []draft) {
	var leftOut, descriptions int
	var kept []draft
	seen, room := map[string]bool{"": true}, MaxBytes
	for _, d := range drafts {
		if seen[d.Name] {
			continue
		}
		seen[d.Name] = true
		// A name or a path that has been changed could not be called.
		if len(kept) == maxTools || len(d.Name) > maxToolName || len(d.Path) >= maxURL || strings.ContainsFunc(d.Name+d.Path, unicode.IsControl) {
			leftOut++
			continue
		}
		tool := Tool{Name: strings.Clone(d.Name), Description: shorten(d.Description, maxDescription), Method: d.Method, Path: strings.Clone(d.Path)}
		encoded, err := json.Marshal(tool)
		size := len(encoded) + len(`,"inputSchema":,`)
		if err != nil || size > room {
			leftOut++
			continue
		}
		if len(d.Description) > maxDescription && tool.Description != shorten(d.Description, 2*maxDescription) {
			descriptions++
		}
		kept, o.Tools, room = append(kept, d), append(o.Tools, tool), room-size
	}
	schemas := addSchemas(o.Tools, kept, room)
	var cut []string
	note := func(count int, what string) {
		if count > 0 {
			cut = append(cut, fmt.Sprintf("%s: %d", what, count))
		}
	}
	note(leftOut, fmt.Sprintf("tools left out (past %d tools, or with an unusable name or path)", maxTools))
	note(descriptions, fmt.Sprintf("descriptions cut to %d bytes", maxDescription))
	note(schemas, fmt.Sprintf("schemas cut or left out (past %d KiB each, or %d MiB in all)", maxSchema>>10, MaxBytes>>20))
	o.Cut = strings.Join(cut, "; ")
}

// addSchemas gives tools the schemas of their drafts, in room bytes, and returns how many are not
// whole. Each gets its top level before any gets more, so that the first do not leave the last none.
func addSchemas(tools []Tool, drafts []draft, room int) (cut int) {
	var reader schemaReader
	var shallow []int
	for i, d := range drafts {
		if d.input == nil {
			continue
		}
		text, isWhole := reader.fit(d.input, min(maxSchema, room), 1)
		if tools[i].InputSchema, room = text, room-len(text); !isWhole {
			shallow = append(shallow, i)
		}
	}
	for _, i := range shallow {
		have := len(tools[i].InputSchema)
		text, isWhole := reader.fit(drafts[i].input, min(maxSchema, room+have), 16, 4, 2)
		if text != nil {
			tools[i].InputSchema, room = text, room+have-len(text)
		}
		if !isWhole {
			cut++
		}
	}
	return cut
}
