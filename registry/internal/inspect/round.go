package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/mcpprobe"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

const (
	// maxRound is how long a round goes on to further entries. The rest are due in the next.
	maxRound = 30 * time.Second
	// downAfter is how many failures in a row make an entry down.
	downAfter = 2
	// These limit the tools of a source, since even one that the operator lists is someone else's.
	maxSourceTools = 250_000
	maxSourceBytes = 256 << 20
)

// These are the findings on an inspection. docs/findings.md explains them.
const (
	codeUnread manifest.Code = "tools-unread"
	codeCut    manifest.Code = "tools-cut"
)

// Round checks some entries of a source.
type Round struct {
	Crawler *crawl.Crawler
	// SaveTools stores an entry's tools with their schemas.
	SaveTools func(file string, encoded []byte) error
	// HasTools reports whether such a file is in the storage.
	HasTools func(file string) bool
	// MaxTools and MaxBytes limit the tools of the whole source. Zero means the usual limit.
	MaxTools, MaxBytes int
	// Refuse says why an entry's tools may not change from last to next, or is empty. It may be nil.
	Refuse func(last, next record.Inspection) string

	source *Source
	visit  crawl.Visit
	// began is the time of all the round's checks. So they are next due together, and do not each
	// get a round in which the whole source is stored and indexed.
	began time.Time
	// tools and bytes count those of the whole source.
	tools, bytes int
	// wentAbroad is set by a request that only "inspect all" allows.
	wentAbroad bool
}

// Check checks the entries that are due, longest due first. It reports whether there were any.
func (r *Round) Check(ctx context.Context, s *Source) (hasChecked bool) {
	r.source = s
	r.visit = r.Crawler.Visit(s.Target, func(u *url.URL) bool {
		r.wentAbroad = r.wentAbroad || !s.isOwn(u) && s.readsAll()
		return s.isOwn(u) || s.readsAll()
	})
	defer r.visit.Close()
	r.began = time.Now()
	var due []*Item
	for i := range s.Items {
		r.tools, r.bytes = r.tools+len(s.Items[i].Tools), r.bytes+s.Items[i].Size
		if !s.dueAt(s.Items[i]).After(r.began) {
			due = append(due, &s.Items[i])
		}
	}
	slices.SortStableFunc(due, func(a, b *Item) int { return a.CheckedAt.Compare(b.CheckedAt) })
	for _, item := range due {
		if time.Since(r.began) > maxRound {
			break
		}
		next := r.check(ctx, item)
		if ctx.Err() != nil { // That is no failure of the server.
			break
		}
		r.tools, r.bytes = r.tools+len(next.Tools)-len(item.Tools), r.bytes+next.Size-item.Size
		item.Inspection, hasChecked = next, true
	}
	return hasChecked
}

// check reads an entry's document and server, and returns what is then known.
func (r *Round) check(ctx context.Context, item *Item) record.Inspection {
	next := item.Inspection
	next.Source, next.Input, next.CheckedAt, r.wentAbroad = r.source.Target.URL.String(), item.input, r.began.UTC(), false
	// Only a document whose tools and connection are stored may be spared by a 304.
	hasCard := item.family == manifest.TypeMCP && item.url != ""
	lacksEndpoint := item.Endpoint == "" && len(sseEndpoints(item.Connection)) > 0 // as earlier releases stored it
	if item.Input != item.input || hasCard && (item.Connection == nil || lacksEndpoint) || len(item.Tools) > 0 && (item.File == "" || !r.HasTools(item.File)) {
		next.Condition = ""
	}
	offer, failure := r.readDocument(ctx, item, &next)
	wasAsked := item.url != ""
	switch {
	case offer != nil:
		next.Endpoint = offer.Endpoint
	case failure == nil:
	case failure.IsForbidden:
		next.Endpoint = ""
	case item.family == manifest.TypeMCP && isEndpointStatus(failure.Status):
		next.Endpoint = item.url // The url is that of the server, and not of its card.
	}
	switch {
	case !hasCard, failure != nil && r.isWithheld(failure):
		next.Connection = nil
	case offer != nil:
		next.Connection = r.admitConnection(item, offer.Connection)
	}
	isLive, wantsHeader := false, false
	// A server can be up although its card is not.
	if item.family == manifest.TypeMCP && next.Endpoint != "" {
		protocol := protocolOf(next, offer)
		server, probeFailure := r.visit.Probe(ctx, next.Endpoint, protocol)
		if failure, wasAsked = probeFailure, true; failure == nil {
			offer, isLive, wantsHeader = new(derive.LiveOffer(server)), true, r.visit.WantsHeader(ctx, server)
			if protocol == mcpprobe.Either {
				next.Endpoint = offer.Endpoint
			}
			if protocol == mcpprobe.Either && server.IsSSE {
				next.Connection = r.admitConnection(item, derive.Connection{Remotes: []derive.Transport{{Type: derive.SSE, URL: next.Endpoint}}})
			}
		}
	}

	next.Findings = slices.DeleteFunc(slices.Clone(next.Findings), func(f manifest.Finding) bool { return f.Code != codeCut })
	next.State, next.Failures = index.Unchecked, 0
	switch {
	case wantsHeader, failure == nil && wasAsked && !isLive && r.visit.DocumentWantsHeader(ctx, next.Final):
		next.State = index.Login
	case failure == nil && wasAsked:
		next.State = index.Up
	case failure == nil:
	case failure.Status == http.StatusUnauthorized, failure.Status == http.StatusForbidden:
		next.State = index.Login
	case !failure.IsForbidden:
		next.State, next.Failures = cmp.Or(item.State, index.Unchecked), item.Failures+1
		if next.Failures >= downAfter {
			next.State = index.Down
		}
	}
	if failure != nil && next.State != index.Login {
		next.Findings = append(next.Findings, finding(item, codeUnread, failure.File+": "+failure.Message, failure.Fix))
		if failure.RetryAfter > 0 {
			next.NotBefore = time.Now().UTC().Add(failure.RetryAfter)
		}
	}

	switch isRefused := failure != nil && (next.Failures == 0 || r.isLocalRefusal(failure.Status)); {
	case failure != nil && !isRefused && len(item.Tools) > 0: // What is down keeps its tools.
		next.IsForeign = next.IsForeign || r.wentAbroad
		if offer != nil {
			next.Condition = "" // The document's tools have not been taken.
		}
		return next
	case offer != nil:
		r.take(item, &next, *offer)
		next.IsLive = isLive
	case isRefused && (item.IsLive || next.Condition == ""):
		// What is no longer shown to the registry must not be shown by it.
		r.take(item, &next, derive.Offer{})
		next.IsLive, next.Condition = false, ""
	}
	next.IsForeign = r.wentAbroad
	return next
}

// protocolOf returns the transport of an endpoint. card is nil unless it has just been read.
func protocolOf(known record.Inspection, card *derive.Offer) mcpprobe.Protocol {
	sse := sseEndpoints(known.Connection)
	switch {
	case card != nil:
		sse = card.Connection.SSEEndpoints()
	case known.Connection == nil:
		return mcpprobe.Either
	}
	if slices.Contains(sse, known.Endpoint) {
		return mcpprobe.SSE
	}
	return mcpprobe.Streamable
}

// sseEndpoints returns those of a stored connection.
func sseEndpoints(stored json.RawMessage) []string {
	var c derive.Connection
	if json.Unmarshal(stored, &c) != nil {
		return nil
	}
	return c.SSEEndpoints()
}

// isWithheld reports whether a failure means that a document is no longer there for the registry.
func (r *Round) isWithheld(f *crawl.Failure) bool {
	return f.IsForbidden || f.Status == http.StatusUnauthorized || f.Status == http.StatusForbidden || isEndpointStatus(f.Status) || r.isLocalRefusal(f.Status)
}

// admitConnection returns the connection to store for an item, or nil if a limit leaves no room.
func (r *Round) admitConnection(item *Item, c derive.Connection) json.RawMessage {
	encoded, err := json.Marshal(c)
	if err != nil || r.Refuse != nil && r.Refuse(record.Inspection{Connection: item.Connection}, record.Inspection{Connection: encoded}) != "" {
		return nil
	}
	item.Connection = encoded // It is now counted, and must not count again with the tools.
	return encoded
}

// isLocalRefusal reports whether the status of a failure may be a local site's way to deny access,
// such as a 404 or a login page.
func (r *Round) isLocalRefusal(status int) bool {
	return r.source.Target.InMemory != nil && status != 0 && status < http.StatusInternalServerError && status != http.StatusTooManyRequests
}

// isEndpointStatus reports whether a status is one with which an MCP endpoint answers a GET.
func isEndpointStatus(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusMethodNotAllowed || status == http.StatusNotAcceptable
}

// readDocument reads an entry's data, or the document at its url. The offer is nil if that has
// not changed, or cannot be read.
func (r *Round) readDocument(ctx context.Context, item *Item, next *record.Inspection) (*derive.Offer, *crawl.Failure) {
	doc := crawl.Document{Body: []byte(item.data), URL: r.source.Target.URL}
	if item.url != "" {
		var failure *crawl.Failure
		if doc, failure = r.visit.Get(ctx, item.url, next.Final, next.Condition); failure != nil {
			next.Condition = ""
			return nil, failure
		}
		if next.Final, next.Condition = doc.URL.String(), doc.Condition; doc.IsUnchanged {
			return nil, nil
		}
	}
	offer, err := r.visit.ReadOffer(ctx, doc)
	if err != nil {
		next.Condition = ""
		// Data that cannot be read says nothing of the server.
		return nil, &crawl.Failure{Status: http.StatusOK, IsForbidden: item.url == "", Finding: manifest.Finding{
			Place: manifest.Place{File: cmp.Or(item.url, "data")}, Message: "it is not a card or an OpenAPI file", Fix: "run caddy ard check on the site",
		}}
	}
	return &offer, nil
}

// take gives an inspection the tools of an offer, and stores their schemas if they have changed.
func (r *Round) take(item *Item, next *record.Inspection, offer derive.Offer) {
	next.Tools, next.File, next.Size = nil, "", 0
	next.Findings = slices.DeleteFunc(next.Findings, func(f manifest.Finding) bool { return f.Code == codeCut })
	if offer.Cut != "" {
		next.Findings = append(next.Findings, finding(item, codeCut, offer.Cut, "offer fewer or smaller tools in one entry"))
	}
	file, encoded, err := record.EncodeTools(offer.Tools)
	if len(offer.Tools) == 0 || err != nil {
		return
	}
	for _, t := range offer.Tools {
		next.Tools = append(next.Tools, index.Tool{Name: t.Name, Description: t.Description, Method: t.Method, Path: t.Path, Parameters: t.Parameters()})
	}
	next.Size = len(encoded)
	if reason := r.refuse(item.Inspection, *next); reason != "" {
		next.Tools, next.Size, next.Condition = nil, 0, ""
		next.Findings = append(next.Findings, finding(item, codeCut, "its tools are left out, because "+reason, "ask the registry's operator"))
		return
	}
	// If the schemas cannot be stored, the tools can still be found, and the next check tries again.
	if isSame := file == item.File; isSame && r.HasTools(file) || r.SaveTools(file, encoded) == nil || isSame {
		next.File = file
	}
}

// refuse says which limit the source would pass if an entry's tools changed, or is empty.
func (r *Round) refuse(last, next record.Inspection) string {
	switch maxTools, maxBytes := cmp.Or(r.MaxTools, maxSourceTools), cmp.Or(r.MaxBytes, maxSourceBytes); {
	case r.tools+len(next.Tools)-len(last.Tools) > maxTools, r.bytes+next.Size-last.Size > maxBytes:
		return fmt.Sprintf("its source, or its part of a mirror, would be past the limit of %d tools or %d MiB of them", maxTools, maxBytes>>20)
	case r.Refuse != nil:
		return r.Refuse(last, next)
	}
	return ""
}

func finding(item *Item, code manifest.Code, message, fix string) manifest.Finding {
	return manifest.Finding{Code: code, Severity: manifest.Warning, Place: manifest.Place{Entry: fmt.Sprintf("%.200s", item.Identifier)}, Message: message, Fix: fix}
}
