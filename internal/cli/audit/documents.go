package audit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/internal/mcpprobe"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// maxURLs is how many of a manifest's documents are checked.
const maxURLs = 1000

// entryDocument is the document of an entry, as a URL or as inline data, with the media
// type that the entry declares.
type entryDocument struct{ url, data, mediaType string }

func documentOf(e manifest.Entry) entryDocument { return entryDocument{e.URL, string(e.Data), e.Type} }

// problem is a finding without a position. Entries that share a document share its
// problems.
type problem struct {
	severity     manifest.Severity
	code         manifest.Code
	message, fix string
}

// checkDocuments checks the document of each entry, and adds the findings.
func (c *siteCheck) checkDocuments(ctx context.Context, m *manifest.Manifest, manifestURL *url.URL) {
	documents := checkableDocuments(m)
	problems := c.checkConcurrently(ctx, documents[:min(len(documents), maxURLs)], manifestURL)
	for i, e := range m.Entries {
		place := m.Place(i, "url")
		if e.URL == "" {
			place = m.Place(i, "data")
		}
		for _, p := range problems[documentOf(e)] {
			// Package manifest warns of a URL that only looks like an MCP endpoint. If the
			// request has confirmed that, the error replaces the warning.
			c.Findings = slices.DeleteFunc(c.Findings, func(f manifest.Finding) bool {
				return f.Code == p.code && f.Place == place && f.Severity != p.severity
			})
			c.add(p.severity, p.code, place, p.message, p.fix)
		}
		if actual := inlineTypeMismatch(e); actual != "" {
			c.add(manifest.Error, codeTypeMismatch, m.Place(i, "data"),
				fmt.Sprintf("data is not %.130s: it is %s", e.Type, actual), "correct the type, or put the right document in data")
		}
	}
	if unchecked := len(documents) - len(problems); unchecked > 0 {
		c.add(manifest.Warning, codeUncheckedURL, manifest.Place{File: m.File},
			fmt.Sprintf("%d URLs are past the limit of %d URLs or %s, and were not fetched", unchecked, maxURLs, phaseTimeout),
			"split the manifest into nested catalogs, and check each by its URL")
	}
}

// checkableDocuments returns, without duplicates, the documents that have an HTTP URL
// or are inline and of a known type. Any other URL already has a finding, or has a
// scheme that cannot be fetched.
func checkableDocuments(m *manifest.Manifest) (documents []entryDocument) {
	seen := map[entryDocument]bool{}
	for _, e := range m.Entries {
		u, err := url.Parse(e.URL)
		isFetchable := err == nil && u.Host != "" && strings.HasPrefix(u.Scheme, "http")
		isKnownInline := e.URL == "" && slices.Contains(knownTypes, e.Type)
		if doc := documentOf(e); (isFetchable || isKnownInline) && !seen[doc] {
			seen[doc] = true
			documents = append(documents, doc)
		}
	}
	return documents
}

// checkConcurrently returns the problems of each document that it could check
// within phaseTimeout.
func (c *siteCheck) checkConcurrently(ctx context.Context, documents []entryDocument, manifestURL *url.URL) map[entryDocument][]problem {
	ctx, cancel := context.WithTimeout(ctx, phaseTimeout)
	defer cancel()
	var mu sync.Mutex
	problems := map[entryDocument][]problem{}
	var group errgroup.Group
	group.SetLimit(maxFetches)
	for _, doc := range documents {
		group.Go(func() error {
			found := c.checkDocument(ctx, doc, manifestURL)
			mu.Lock()
			defer mu.Unlock()
			if ctx.Err() == nil {
				problems[doc] = found
				c.opts.progress(len(problems), len(documents))
			}
			return nil
		})
	}
	_ = group.Wait() // The functions never return an error.
	return problems
}

func (o Options) progress(done, total int) {
	if o.Progress != nil {
		o.Progress(done, total)
	}
}

// checkDocument fetches a document unless it is inline, and checks its type and the
// endpoints that it names. at is the URL of the manifest.
func (c *siteCheck) checkDocument(ctx context.Context, entryDoc entryDocument, at *url.URL) (problems []problem) {
	body, mediaType := []byte(entryDoc.data), web.MediaType([]string{entryDoc.mediaType})
	if entryDoc.url != "" {
		// checkableDocuments has already parsed the URL.
		target, _ := url.Parse(entryDoc.url)
		result := c.client.get(ctx, target, web.AcceptJSON, derive.MaxBytes)
		if p := checkDocumentResponse(result, web.DisplayURL(target), mediaType); p.code != "" {
			if mediaType == manifest.TypeMCP && result.status != http.StatusNotFound && c.connectMCP(ctx, target, mcpprobe.Streamable) == nil {
				p = problem{manifest.Error, "url-is-endpoint", web.DisplayURL(target) + " is the MCP server itself, and not its card",
					"in Caddy, write from " + target.Path + " in place of url; elsewhere, point url at the server card"}
			}
			return []problem{p}
		}
		body, at = result.body, result.url
		if result.refusesOrigin {
			problems = []problem{{manifest.Warning, codeCORS, "agents in a browser cannot read " + web.DisplayURL(target) + ": a request with an Origin gets a 403", "allow every origin for this document"}}
		}
	}
	if !slices.Contains(knownTypes, mediaType) || len(body) > derive.MaxBytes {
		return problems
	}
	doc, err := derive.Read(body, derive.Location{Path: at.RequestURI()})
	if err != nil {
		return problems
	}
	return append(problems, c.checkEndpoints(ctx, doc, body, at)...)
}

// checkDocumentResponse returns what is wrong with the response for a document, or the
// zero problem if it is a document of the declared type. name is its URL, for messages.
func checkDocumentResponse(result fetchResult, name, mediaType string) problem {
	switch {
	case errors.Is(result.err, web.ErrNotAllowed):
		return problem{manifest.Error, codeBlockedURL, name + " was not fetched: " + result.failure(), "use the document's public URL"}
	// A registry's URL is the base of its API, which need not answer a GET.
	case mediaType == manifest.TypeRegistry && result.err == nil:
		return problem{}
	case result.isLogin() && (result.status/100 != 2 || len(result.redirects) > 0):
		return problem{manifest.Warning, codeLockedURL, name + " is behind a login or a bot filter", "let anonymous clients get the document; the service itself may stay locked"}
	case result.failure() != "":
		return problem{manifest.Error, codeDeadURL, name + " cannot be fetched: " + result.failure(), "correct the url, or publish the document there"}
	case result.isPage() && mediaType != "text/html":
		return problem{manifest.Error, codeURLIsPage, name + " is a web page, not a document for agents", "point url at the card, description or skill file itself"}
	case len(result.body) > derive.MaxBytes:
		return problem{manifest.Note, codeUncheckedURL, fmt.Sprintf("%s is past the limit of %d MiB, so its type was not checked", name, derive.MaxBytes>>20), "make it smaller if agents are to read it"}
	}
	if actual := typeMismatch(mediaType, result.body); actual != "" {
		return problem{manifest.Error, codeTypeMismatch, fmt.Sprintf("%s is not %.130s: it is %s", name, mediaType, actual), "correct the type, or point url at the right document"}
	}
	return problem{}
}
