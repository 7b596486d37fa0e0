package crawl

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/mcpprobe"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

var (
	// usualNames holds the names that discover gives to what it finds at the usual paths.
	usualNames = map[string]derive.Kind{"/mcp": derive.MCP, "/openapi.json": derive.OpenAPI, "/.well-known/agent-card.json": derive.A2A}
	// secretParameter matches a query with a parameter that is named like a credential.
	secretParameter = regexp.MustCompile(`(?i)(?:^|&)[^=&]*(?:key|token|secret|password|auth|authorization|sig|signature)=`)
)

// mayDerive reports whether the target may be a server or a document that has no manifest. Only the
// operator can list one, since its owner has not published it.
func (cr *crawl) mayDerive() bool { return cr.Listed && cr.InMemory == nil }

// find looks for the target's entries: in documents, or by asking it as an MCP endpoint.
func (cr *crawl) find(ctx context.Context) (sources, error) {
	switch {
	case !cr.mayDerive():
		return cr.findDocuments(ctx)
	case len(cr.last) > 0 && cr.last[0].Live:
		found, err := cr.findServer(ctx)
		if f, failed := errors.AsType[*fetchError](err); failed {
			// Some proxies answer 404 for a server that is down, which must keep its entry.
			f.permanent = f.permanent && f.Code == codeLoginRequired
			if f.Code == codeManifestMissing {
				f.Code, f.Fix = codeFailed, "start the server, or stop listing it"
			}
			if f.status == http.StatusMethodNotAllowed { // A document may have taken its place.
				if documents, err := cr.findDocuments(ctx); err == nil {
					return documents, nil
				}
			}
		}
		return found, err
	case path.Base(cr.URL.Path) == "mcp", path.Base(cr.URL.Path) == "sse":
		// This comes first, because an endpoint may answer a GET with a page or an endless stream.
		found, err := cr.findServer(ctx)
		if err == nil {
			return found, nil
		}
		// The error of a document that was there before decides whether its entries stay.
		if documents, documentErr := cr.findDocuments(ctx); documentErr == nil || len(cr.last) > 0 {
			return documents, documentErr
		}
		return found, err
	}
	found, err := cr.findDocuments(ctx)
	if err != nil && cr.mayBeServer {
		if server, err := cr.findServer(ctx); err == nil {
			return server, nil
		}
	}
	return found, err
}

// noteAnswer takes the error of a GET for the target's URL, and decides whether that is worth asking
// as an MCP endpoint. Endpoints refuse a GET in many ways. A site's root must refuse it clearly.
func (cr *crawl) noteAnswer(err error) {
	f, failed := errors.AsType[*fetchError](err)
	if !failed || slices.Contains([]string{".json", ".yaml", ".yml"}, path.Ext(cr.URL.Path)) {
		return
	}
	isRefusal := slices.Contains([]int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusMethodNotAllowed, http.StatusNotAcceptable}, f.status)
	cr.mayBeServer = isRefusal || cr.URL.Path != "" && len(cr.last) == 0 && f.gotResponse && (f.status == 0 || f.status == http.StatusNotFound)
}

// findServer derives the entry of the MCP server at the target's URL.
func (cr *crawl) findServer(ctx context.Context) (sources, error) {
	live := derive.LiveServer{Path: cr.URL.RequestURI()}
	server, status, err := cr.probe(ctx, cr.URL.String(), mcpprobe.Either)
	if server != nil {
		live.Server, live.Path = *server, server.URL.RequestURI()
	}
	if err != nil && (status != http.StatusUnauthorized || !cr.readOAuthMetadata(ctx, &live)) {
		return sources{}, err
	}
	derived, remote, err := derive.ReadLive(live, cr.Host())
	if err != nil {
		return sources{}, newFetchError(codeFailed, cr.URL.String(), "its answer cannot be read: "+err.Error(), "check the MCP server")
	}
	doc := record.Document{URL: cr.URL.String(), Final: cr.URL.String(), Live: true}
	cr.changed = true
	err = cr.addDerived(&doc, *derived.Self, remote)
	return sources{root: &doc}, err
}

// readOAuthMetadata describes a server that has answered 401, from its public metadata. The resource
// in that must be the target, or any app behind OAuth would pass for an MCP server.
func (cr *crawl) readOAuthMetadata(ctx context.Context, live *derive.LiveServer) (found bool) {
	paths, _ := new(mcpprobe.StatusError).MetadataPaths(cr.URL)
	for _, path := range paths {
		resp, err := cr.get(ctx, request{address: cr.URL.Scheme + "://" + cr.URL.Host + path, accept: web.AcceptJSON, limit: 64 << 10})
		var metadata mcpprobe.Metadata
		if err != nil || json.Unmarshal(resp.body, &metadata) != nil {
			continue
		}
		resource, err := url.Parse(metadata.Resource)
		if err != nil || resource.Host == "" {
			continue
		}
		named, own := strings.Trim(resource.Path, "/"), strings.Trim(cr.URL.Path, "/")
		if named != "" && named == own || named == "" && (strings.Contains(cr.URL.Host+own, "mcp") || len(cr.last) > 0 && cr.last[0].Live) {
			live.Title, live.Resource = metadata.Name, metadata.Resource
			return true
		}
	}
	return false
}

// addDerived gives doc the entry that has been derived from the target. remote is nil for a document.
func (cr *crawl) addDerived(doc *record.Document, e manifest.Entry, remote *derive.Remote) error {
	name := web.DisplayURL(&url.URL{Scheme: cr.URL.Scheme, Host: cr.URL.Host, Path: cr.URL.Path})
	if secretParameter.MatchString(cr.URL.RawQuery) {
		return newFetchError(codeFailed, name, "its query seems to hold a key, which its entry would show to everyone", "send the key with header")
	}
	site := manifest.Site{Origin: cr.URL.Scheme + "://" + cr.URL.Host, Publisher: manifest.PublisherFor(cr.URL.Host)}
	e.Identifier, e.URL = cr.derivedName(site), cr.URL.String()
	if remote != nil {
		e.Data, e.URL = remote.Card(e, site), ""
	}
	m := (&manifest.Manifest{File: name, Entries: []manifest.Entry{e}}).Complete(site)
	cr.addEntries(doc, map[string]*manifest.Manifest{}, m, nil, cr.URL, 0, 0)
	// The warnings are on a manifest that nobody has written, and nobody can mend.
	doc.Findings = doc.Findings.Only(manifest.Error)
	return nil
}

// derivedName returns a short name that no other URL of the publisher has. It depends on the URL
// alone, so it stays the same whatever else is listed.
func (cr *crawl) derivedName(site manifest.Site) string {
	if name, isUsual := usualNames[cr.URL.RequestURI()]; isUsual && cr.URL.Host == site.Publisher {
		return string(name)
	}
	words := strings.TrimSuffix(strings.TrimPrefix(cr.URL.Path, "/.well-known"), path.Ext(cr.URL.Path))
	return fmt.Sprintf("%.60s-%.4x", cmp.Or(manifest.Name(words), string(derive.MCP)), sha256.Sum256([]byte(cr.URL.String())))
}
