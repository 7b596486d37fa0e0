package audit

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

const (
	pageSize    = 50
	maxPages    = 10
	maxSearches = 200
	maxRetries  = 3
)

// rankCheck looks up how a registry ranks a manifest's entries.
type rankCheck struct {
	client *ardapi.Registry
	opts   Options
	// publishers holds the urn:air:<publisher> prefixes of the site's identifiers.
	publishers map[string]bool
	// indexed is set once a search result has had one of those prefixes.
	indexed bool
}

// checkRanks searches the registry for each entry's queries, and adds a finding with the
// entry's rank for each. It does nothing unless opts names a registry.
func (r *Report) checkRanks(ctx context.Context, m *manifest.Manifest, opts Options) {
	if opts.Registry == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, phaseTimeout)
	defer cancel()
	// The user has chosen the registry, so it may be at any address.
	transport := web.ListedTransport(opts.Network)
	defer transport.CloseIdleConnections()
	reg := &rankCheck{client: ardapi.NewRegistry(opts.Registry, opts.RegistryHeader, transport), opts: opts, publishers: map[string]bool{}}
	reg.client.Retries = maxRetries

	ranks, err := reg.rankAll(ctx, m)
	here := manifest.Place{File: web.DisplayURL(opts.Registry)}
	if err != nil {
		r.Incomplete = true
		r.add(manifest.Warning, codeRegistryError, here, fmt.Sprintf("the registry could not be asked everything: %.600v", err), "check the --registry URL and any --registry-header, or try again later")
	}
	if reg.indexed {
		r.Findings = append(r.Findings, ranks...)
	} else if err == nil && len(ranks) > 0 {
		r.add(manifest.Warning, codeNotIndexed, here, "the site is not indexed: no query brought back any of its entries", "submit the domain to the registry, and check again once it has crawled")
	}
}

func (reg *rankCheck) rankAll(ctx context.Context, m *manifest.Manifest) (manifest.Findings, error) {
	total := 0
	for _, e := range m.Entries {
		if len(e.Queries) > 0 && !strings.HasPrefix(e.Identifier, "urn:") {
			return nil, errors.New("short names are not identifiers yet, so add --publisher")
		}
		total += min(len(e.Queries), manifest.MaxQueries)
		reg.publishers[publisherPrefix(e.Identifier)] = true
	}
	var ranks Report
	for i, e := range m.Entries {
		for _, query := range e.Queries[:min(len(e.Queries), manifest.MaxQueries)] {
			if len(ranks.Findings) == maxSearches {
				return ranks.Findings, fmt.Errorf("the manifest is past the limit of %d queries", maxSearches)
			}
			at := m.Place(i, "representativeQueries")
			switch rank, seen, err := reg.rank(ctx, query, e.Identifier); {
			case err != nil:
				return ranks.Findings, err
			case rank == 1:
				ranks.add(manifest.Note, codeRank, at, fmt.Sprintf("rank 1 for %.200q", query), "none is needed")
			case rank > 0:
				ranks.add(manifest.Note, codeRank, at, fmt.Sprintf("rank %d for %.200q", rank, query), "to rank higher, word the queries and description as users would")
			default:
				ranks.add(manifest.Warning, codeNotRanked, at, fmt.Sprintf("not among the first %d results for %.200q", seen, query),
					"wait for the registry's next crawl, or make the query more specific")
			}
			reg.opts.progress(len(ranks.Findings), min(total, maxSearches))
		}
	}
	return ranks.Findings, nil
}

// publisherPrefix returns urn:air:<publisher>.
func publisherPrefix(identifier string) string {
	parts := strings.SplitN(identifier, ":", 4)
	return strings.Join(parts[:min(len(parts), 3)], ":")
}

// rank returns the position of identifier in the results for query, starting at 1, or 0 if
// it is not among them. seen is the number of results that were read.
func (reg *rankCheck) rank(ctx context.Context, query, identifier string) (rank, seen int, err error) {
	request := ardapi.SearchRequest{Query: ardapi.Query{Text: query}, Federation: "none", PageSize: pageSize}
	for range maxPages {
		reply, err := reg.client.Search(ctx, request)
		if err != nil {
			return 0, seen, err
		}
		for _, result := range reply.Results {
			seen++
			found := gjson.GetBytes(result, "identifier").Str
			reg.indexed = reg.indexed || reg.publishers[publisherPrefix(found)]
			if found == identifier {
				return seen, seen, nil
			}
		}
		if reply.PageToken == "" || reply.PageToken == request.PageToken {
			break
		}
		request.PageToken = reply.PageToken
	}
	return 0, seen, nil
}
