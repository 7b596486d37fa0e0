package searchpage

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/api"
	"github.com/caddyard/caddy-ard/registry/internal/federation"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/turns"
)

// These limit how much of a publisher's text is shown. The entry's JSON has all of it.
const (
	maxLabel   = 120
	maxSummary = 280
	maxText    = 4000
	maxItems   = 100
	maxJSON    = 16 << 10
	maxTools   = 500
)

const dateLayout = "2 January 2006"

// summary is an entry in a list of results.
type summary struct {
	Identifier, Name, Publisher, Description string
	// Kind is the readable name of the type, and Class is the CSS class for its colour.
	Kind, Class string
	Score       int
	// Link opens the entry. Source names the upstream that has found it, and Mirror the registry that it is copied from.
	Link, Source, Mirror string
	Status               api.Status
	// Endpoint is the address to connect to, Package what to run instead, and Document what the entry points at.
	Endpoint, Package string
	Document          document
	NeedsCredentials  bool
	// Tools holds those that match, or in an entry's view all.
	Tools []tool

	connection derive.Connection
}

// tool is an MCP tool, an OpenAPI operation or an A2A skill.
type tool struct {
	// Operation is the method and the path of an operation.
	Name, Operation, Description string
}

func toolOf(name, method, path, description string) tool {
	return tool{api.Shorten(name, maxLabel), api.Shorten(method+" "+path, maxLabel), api.Shorten(description, maxSummary)}
}

// document is the url of an entry.
type document struct {
	Label, Address string
	// IsLink is set for an http or https URL.
	IsLink bool
}

// kind holds the texts that the page shows for one kind of resource.
type kind struct {
	class, label, advice string
	// endpoints holds the gjson paths at which an inline document may have the service's
	// address. endpointAdvice says what to do with that address.
	endpoints      []string
	endpointAdvice string
}

var kinds = map[string]kind{
	manifest.TypeMCP: {class: "mcp", label: "Server card", advice: "The registry does not know this server's address. Its card may have it."},
	manifest.TypeA2A: {
		"a2a", "Agent card", "Give this card to your A2A client.",
		[]string{"supportedInterfaces.0.url", "url"}, "Send your A2A client's messages to this address.",
	},
	manifest.TypeOpenAPI: {
		"api", "Specification", "Load this OpenAPI file into your agent or API client.",
		[]string{"servers.0.url"}, "Send requests to this address. The specification describes them.",
	},
	manifest.TypeSkill:    {class: "skill", label: "Download", advice: "Read it, and then put it into your agent's folder of skills."},
	manifest.TypeCatalog:  {label: "Catalog", advice: "This catalog lists further resources."},
	manifest.TypeRegistry: {label: "Registry", advice: "Give this URL to an ARD client, to search there."},
}

func kindOf(mediaType string) kind {
	if k, known := kinds[manifest.TypeFamily(mediaType)]; known {
		return k
	}
	return kind{label: "Document", advice: "This document describes the resource."}
}

// hitOf returns a result as a hit, which for an upstream's has only the entry.
func hitOf(result federation.Result) index.Hit {
	if result.Own != nil {
		return *result.Own
	}
	return index.Hit{JSON: result.Entry}
}

func summarize(reg api.Registry, result federation.Result) summary {
	hit := hitOf(result)
	e := index.StandardMembers(gjson.ParseBytes(hit.JSON))
	k, name := kindOf(e["type"].Str), e["displayName"].Str
	if !isVisible(name) {
		name = e["identifier"].Str
	}
	s := summary{
		Identifier: api.Shorten(e["identifier"].Str, maxText), Publisher: manifest.Entry{Identifier: e["identifier"].Str}.Publisher(),
		Name: api.Shorten(name, maxLabel), Description: api.Shorten(e["description"].Str, maxSummary),
		Kind: api.Shorten(manifest.TypeName(e["type"].Str), maxLabel), Class: k.class, Score: result.Score, Status: reg.StatusOf(hit),
		Endpoint: endpointURL(hit.Endpoint), Mirror: reg.MirrorOf(hit), connection: reg.ConnectionOf(hit),
	}
	if result.Own == nil {
		s.Source = api.Shorten(strings.TrimPrefix(strings.TrimPrefix(result.Source, "https://"), "http://"), maxLabel)
	}
	if address := e["url"].Str; address != "" {
		u, err := url.Parse(address)
		isLink := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && len(address) <= maxText
		s.Document = document{k.label, api.Shorten(address, maxText), isLink}
	}
	for _, path := range k.endpoints {
		s.Endpoint = cmp.Or(s.Endpoint, endpointURL(e["data"].Get(path).Str))
	}
	if c := s.connection; len(c.Remotes) > 0 {
		s.Endpoint, s.NeedsCredentials = endpointURL(c.Remotes[0].URL), c.NeedsCredentials()
	} else if len(c.Packages) > 0 {
		s.Package, s.NeedsCredentials = api.Shorten(c.Packages[0].Identifier, maxSummary), c.NeedsCredentials()
	}
	for _, t := range hit.Tools {
		s.Tools = append(s.Tools, toolOf(t.Name, t.Method, t.Path, t.Description))
	}
	return s
}

// details is all that is shown of one entry.
type details struct {
	summary
	Type, Version, Updated, FirstSeen string
	Queries, Capabilities             []string
	Tags                              []link
	// Ways is for an MCP server. Without any, Advice says how to use the resource.
	Ways   []way
	Advice string
	// JSON is empty if the entry is too long to show. JSONPath is the path of the entry in
	// the API, relative to the registry's base URL. It is empty if the API has another version, or none.
	JSON, JSONPath string
	// IsEarlier is set if there is a later version.
	IsEarlier bool
	// ToolCount is more than the length of Tools if they are too many, or the storage cannot give them.
	ToolCount int
}

// findEntry returns an entry as the search shows it: the latest version that passes the filters,
// or else an upstream's result.
func (s search) findEntry(ctx context.Context, reg api.Registry, identifier string) (*details, error) {
	latest, err := reg.Entry(ctx, identifier)
	if _, isMissing := errors.AsType[*api.Error](err); isMissing && reg.AsksUpstreams(s.query()) {
		return s.findInUpstreams(ctx, reg, identifier)
	} else if err != nil {
		return nil, err
	}
	hit := latest
	if q := (search{Chosen: s.Chosen}).query(); len(q.Filters) > 0 {
		q.Filters = append(q.Filters, index.Filter{Key: index.Key{Path: index.IdentifierKey}, Values: []string{identifier}})
		passing, _, err := reg.Find(ctx, q, index.Paging{Size: 1}, "")
		if err != nil {
			return nil, err
		}
		if len(passing.Hits) > 0 {
			hit = passing.Hits[0]
		}
	}
	d, err := describeInTurn(ctx, reg, federation.OwnResult(&hit, reg.Base))
	if err != nil {
		return nil, err
	}
	if d.IsEarlier = !bytes.Equal(hit.JSON, latest.JSON); !d.IsEarlier {
		d.JSONPath = "/agents/" + url.PathEscape(d.Identifier)
	}
	d.FirstSeen = hit.FirstSeen.Format(dateLayout)
	tools, _ := reg.ToolsOf(ctx, hit) // The rest of the view is of use without them.
	d.ToolCount = max(hit.ToolCount, len(tools))
	for _, t := range tools[:min(len(tools), maxTools)] {
		d.Tools = append(d.Tools, toolOf(t.Name, t.Method, t.Path, t.Description))
	}
	return d, nil
}

func (s search) findInUpstreams(ctx context.Context, reg api.Registry, identifier string) (*details, error) {
	found, err := s.find(ctx, reg)
	if err != nil {
		return nil, err
	}
	for _, result := range found.Results {
		if gjson.GetBytes(result.Entry, index.IdentifierKey).Str == identifier {
			return describeInTurn(ctx, reg, result)
		}
	}
	if len(found.Missed) > 0 {
		return nil, clientError(http.StatusBadGateway, "the entry is from another registry, which has not answered")
	}
	return nil, clientError(http.StatusNotFound, "the entry is no longer among these results")
}

func describeInTurn(ctx context.Context, reg api.Registry, result federation.Result) (d *details, err error) {
	err = turns.Do(ctx, len(result.Entry), func() { d = describe(reg, result) })
	return d, err
}

func describe(reg api.Registry, result federation.Result) *details {
	hit := hitOf(result)
	e := index.StandardMembers(gjson.ParseBytes(hit.JSON))
	d := &details{
		summary: summarize(reg, result), Type: api.Shorten(e["type"].Str, maxLabel), Version: api.Shorten(e["version"].Str, maxLabel),
		Queries: items(e["representativeQueries"], maxSummary), Capabilities: items(e["capabilities"], maxLabel),
	}
	d.Ways = waysTo(nameFor(e["identifier"].Str), d.connection)
	d.Description, d.Score = api.Shorten(e["description"].Str, maxText), 0
	switch k := kindOf(d.Type); {
	case d.Endpoint != "" && k.endpointAdvice != "":
		d.Advice = k.endpointAdvice
	case d.Document.Address != "":
		d.Advice = k.advice
	case e["data"].Exists():
		d.Advice = "The entry carries its document itself, as the data member of its JSON."
	default:
		d.Advice = "The other registry has not said where this resource is."
	}
	tags := e["tags"].Array()
	for _, tag := range tags[:min(len(tags), maxItems)] {
		shown := link{Text: labelOf(tag.Str)}
		if result.Own != nil && len(tag.Str) <= maxValue {
			shown.URL = search{}.link("tag", tag.Str)
		}
		d.Tags = append(d.Tags, shown)
	}
	if updated, err := time.Parse(time.RFC3339, e["updatedAt"].Str); err == nil {
		d.Updated = updated.Format(dateLayout)
	}
	var indented bytes.Buffer
	if len(hit.JSON) <= maxJSON && json.Indent(&indented, hit.JSON, "", "  ") == nil {
		d.JSON = indented.String()
	}
	return d
}

func items(list gjson.Result, length int) (texts []string) {
	list.ForEach(func(_, item gjson.Result) bool {
		if text := api.Shorten(item.Str, length); text != "" {
			texts = append(texts, text)
		}
		return len(texts) < maxItems
	})
	return texts
}
