package crawl

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/mcpname"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// server is what a pass has learnt of one name.
type server struct {
	name      string
	updatedAt time.Time
	isDeleted bool
	// entry is nil if the server is deleted or invalid. problem says why it, or a rival, is left out.
	entry   json.RawMessage
	problem *manifest.Finding
}

// partOf returns the part that an identifier is stored in. Stored records depend on it.
func partOf(identifier string) int {
	return int(sha256.Sum256([]byte(identifier))[0]) % record.MirrorParts
}

// addServer adds a record of the MCP Registry API to a pass. Only a server's latest version counts.
func (cr *crawl) addServer(p *Pass, text []byte) {
	members := gjson.GetManyBytes(text, "server", `_meta.io\.modelcontextprotocol\.registry/official`)
	object, meta := members[0], members[1]
	name := nameOf(object)
	identifier, isValid := mcpname.Identifier(name)
	switch {
	case name != "" && !p.mirror.chooses(name):
		p.named++
		return
	case !isValid:
		p.nameless++
		return
	}
	p.named++
	p.next.Unmatched = slices.DeleteFunc(p.next.Unmatched, func(pattern string) bool { return matchName(pattern, name) })
	status := cmp.Or(meta.Get("status").Str, object.Get("status").Str) // Early schemas have it in the server.
	s := server{name: name, isDeleted: status == "deleted"}
	if meta.Get("isLatest").Type == gjson.False {
		// If this was the latest, the one before takes its place, but the official registry does not list that as a change.
		if s.isDeleted && !p.isFull && !p.hasReadLastPage {
			p.unsure, p.count = append(p.unsure, name), p.count+1
		}
		return
	}
	e := manifest.Entry{Identifier: identifier, Data: json.RawMessage(object.Raw)}
	if at, err := time.Parse(time.RFC3339, meta.Get("updatedAt").Str); err == nil {
		s.updatedAt, e.UpdatedAt = at, at.UTC().Format(time.RFC3339)
	}
	if status == "deprecated" {
		e.Extra = []manifest.Member{{Name: "metadata", Value: json.RawMessage(`{"status":"deprecated"}`)}}
	}
	if !s.isDeleted {
		var problem string
		if s.entry, problem = cr.serverEntry(e); s.entry == nil {
			s.problem = new(p.finding(codeServerInvalid, identifier, fmt.Sprintf("its latest version is left out: %.300s", problem), "tell its publisher"))
		}
	}
	p.put(s)
}

// nameOf returns a server's name. It is empty if there are two, of which clients might use the other.
func nameOf(object gjson.Result) (name string) {
	count := 0
	for member, value := range jsondoc.Members(object) {
		if strings.EqualFold(member, "name") {
			count++
		}
		if member == "name" {
			name = strings.Clone(value.Str)
		}
	}
	if count != 1 {
		return ""
	}
	return name
}

// serverEntry completes an entry from its data, and puts it through the rules for a crawled one.
func (cr *crawl) serverEntry(e manifest.Entry) (encoded json.RawMessage, problem string) {
	if len(e.Data) > maxEntrySize {
		return nil, fmt.Sprintf("it is past the limit of %d MiB", maxEntrySize>>20)
	}
	if jsondoc.FindScriptURL("", gjson.ParseBytes(e.Data)) != "" { // Editors get the object as it is, and make links of it.
		return nil, "it has a URL that can run code"
	}
	derived, err := derive.Read(e.Data, derive.Location{Host: e.Publisher()})
	if err != nil || derived.Kind != derive.MCP {
		return nil, "it does not describe an MCP server"
	}
	card := derived.Self
	e.Type, e.DisplayName, e.Description, e.Version = card.Type, card.DisplayName, card.Description, card.Version
	e.Capabilities, e.Queries = card.Capabilities, card.Queries
	m, findings := manifest.Parse("", slices.Concat([]byte(`{"entries":[`), e.Encode(), []byte(`]}`)))
	if m != nil {
		valid, checked := m.Check(manifest.Site{Origin: cr.URL.Scheme + "://" + cr.URL.Host, Publisher: e.Publisher()}, manifest.Crawled)
		if findings = append(findings, checked...); len(valid.Entries) == 1 {
			return valid.Entries[0].Encode(), ""
		}
	}
	for _, f := range findings.Only(manifest.Error) {
		problem = cmp.Or(problem, f.Message)
	}
	return nil, problem
}

func (p *Pass) has(name string) bool {
	identifier, _ := mcpname.Identifier(name)
	return p.servers[partOf(identifier)][identifier].name == name
}

// put adds a server. Two may have one identifier, if their names differ in case or the registry does
// not mark the latest version. One that is not deleted then wins, and next the later one.
func (p *Pass) put(s server) {
	identifier, _ := mcpname.Identifier(s.name)
	part := partOf(identifier)
	if p.servers[part] == nil {
		p.servers[part] = map[string]server{}
	}
	winner, isKnown := p.servers[part][identifier]
	p.byteCount -= len(winner.entry)
	if !isKnown {
		p.count++
	}
	loser := s
	if !isKnown || winner.isDeleted || !s.isDeleted && !s.updatedAt.Before(winner.updatedAt) {
		winner, loser = s, winner
	}
	if loser.entry != nil && loser.name != winner.name && winner.problem == nil {
		winner.problem = new(p.finding(codeServerInvalid, identifier, fmt.Sprintf("%s is left out, since the later %s has the same identifier", loser.name, winner.name), "tell its publisher"))
	}
	p.servers[part][identifier], p.byteCount = winner, p.byteCount+len(winner.entry)
}

// Touches reports whether the pass has a server that belongs in a part.
func (p *Pass) Touches(part int) bool { return len(p.servers[part]) > 0 }

// Merge returns the record of a part with the pass's servers in it, and whether that differs from
// last. Other servers stay, unless the pass is whole. One that has become invalid keeps its last entry.
func (p *Pass) Merge(part int, last *record.Record, now time.Time) (next *record.Record, hasChanged bool) {
	servers, entries, problems := p.servers[part], map[string]json.RawMessage{}, map[string]manifest.Finding{}
	size, dropOthers := 0, p.IsWhole()
	for _, e := range last.Entries() {
		s, isSeen := servers[e.Identifier]
		isDeleted := s.isDeleted && (dropOthers || s.name == serverName(e))
		if !isDeleted && (isSeen || !dropOthers) {
			entries[e.Identifier], size = e.JSON, size+len(e.JSON)
		}
	}
	for _, f := range last.Findings {
		if _, isSeen := servers[f.Entry]; !isSeen && !dropOthers {
			problems[f.Entry] = f
		}
	}
	for _, identifier := range slices.Sorted(maps.Keys(servers)) {
		s := servers[identifier]
		if s.problem != nil {
			problems[identifier] = *s.problem
		}
		switch growth := len(s.entry) - len(entries[identifier]); {
		case s.entry == nil:
		case size+growth > manifest.MaxBytes:
			problems[identifier] = p.finding(codeLimit, identifier, fmt.Sprintf("it is left out, since its part of the mirror is past the limit of %d MiB", manifest.MaxBytes>>20), "choose fewer servers, with name patterns")
		default:
			entries[identifier], size = s.entry, size+growth
		}
	}

	doc := record.Document{URL: web.DisplayURL(p.mirror.URL)}
	next = &record.Record{URL: p.mirror.URL.String(), Schedule: record.Schedule{State: record.Indexed, CrawledAt: now}, FirstSeen: map[string]time.Time{}}
	if now.Equal(last.CrawledAt) { // The time tells one record from the next.
		next.CrawledAt = now.Add(1)
	}
	for _, identifier := range slices.Sorted(maps.Keys(entries)) {
		doc.Entries = append(doc.Entries, record.Entry{Identifier: identifier, JSON: entries[identifier]})
		next.FirstSeen[identifier] = cmp.Or(last.FirstSeen[identifier], now.Truncate(time.Millisecond))
	}
	for _, identifier := range slices.Sorted(maps.Keys(problems))[:min(len(problems), MaxFindings)] {
		next.Findings = append(next.Findings, problems[identifier])
	}
	next.Documents = []record.Document{doc}
	isSame := slices.EqualFunc(doc.Entries, last.Entries(), func(a, b record.Entry) bool { return bytes.Equal(a.JSON, b.JSON) })
	return next, !isSame || !slices.Equal(next.Findings, last.Findings)
}

func serverName(e record.Entry) string { return gjson.GetBytes(e.JSON, "data.name").Str }

// Inherit returns a first record for a part, with those servers that the mirror still chooses of
// the part that it had under other patterns or another key.
func (m Mirror) Inherit(former *record.Record) *record.Record {
	entries := slices.DeleteFunc(former.Entries(), func(e record.Entry) bool { return !m.chooses(serverName(e)) })
	return &record.Record{
		URL: former.URL, Schedule: record.Schedule{State: former.State}, FirstSeen: former.FirstSeen,
		Documents: []record.Document{{URL: web.DisplayURL(m.URL), Entries: entries}},
	}
}
