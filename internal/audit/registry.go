package audit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/field"
	"github.com/caddyard/caddy-ard/manifest"
)

const (
	pageSize    = 50
	maxPages    = 10
	maxSearches = 200
	maxRetries  = 3
	maxBackOff  = 30 * time.Second
)

type searchRequest struct {
	Query struct {
		Text string `json:"text"`
	} `json:"query"`
	Federation string `json:"federation"`
	PageSize   int    `json:"pageSize"`
	PageToken  string `json:"pageToken,omitempty"`
}

type searchReply struct {
	Results []struct {
		Identifier string `json:"identifier"`
	} `json:"results"`
	PageToken string `json:"pageToken"`
}

// registry asks the registry that the user named, so it needs no guard.
type registry struct {
	client client
	opts   Options
	// publishers holds the prefixes of the site's identifiers, and indexed whether
	// any result had one.
	publishers map[string]bool
	indexed    bool
}

// search sends each entry's queries to the registry, if there is one.
func (r *Report) search(ctx context.Context, m *manifest.Manifest, opts Options) {
	if opts.Registry == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, phaseTimeout)
	defer cancel()
	reg := &registry{client: newClient(opts.Network), opts: opts, publishers: map[string]bool{}}
	reg.client.guard.settled.Store(true)
	defer reg.client.CloseIdleConnections()

	ranks, err := reg.rankAll(ctx, m)
	here := manifest.Place{File: show(opts.Registry)}
	if err != nil {
		r.Incomplete = true
		r.add(manifest.Warning, codeRegistryError, here, fmt.Sprintf("the registry could not be asked everything: %.600v", err), "check the --registry URL, or try again later")
	}
	if reg.indexed {
		r.Findings = append(r.Findings, ranks...)
	} else if err == nil && len(ranks) > 0 {
		r.add(manifest.Warning, codeNotIndexed, here, "the site is not indexed: no query brought back any of its entries", "submit the domain to the registry, and check again once it has crawled")
	}
}

func (reg *registry) rankAll(ctx context.Context, m *manifest.Manifest) (manifest.Findings, error) {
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

// rank returns where identifier comes in the results for query, or 0, and how
// many results it saw.
func (reg *registry) rank(ctx context.Context, query, identifier string) (rank, seen int, err error) {
	request := searchRequest{Federation: "none", PageSize: pageSize}
	request.Query.Text = query
	for range maxPages {
		reply, err := reg.post(ctx, request)
		if err != nil {
			return 0, seen, err
		}
		for _, result := range reply.Results {
			seen++
			reg.indexed = reg.indexed || reg.publishers[publisherPrefix(result.Identifier)]
			if result.Identifier == identifier {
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

func (reg *registry) post(ctx context.Context, request searchRequest) (reply searchReply, err error) {
	payload, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	endpoint := reg.opts.Registry.JoinPath("search")
	for try := 0; ; try++ {
		tryCtx, cancel := context.WithTimeout(ctx, fetchTimeout)
		header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}}
		got, body, err := reg.client.send(tryCtx, http.MethodPost, endpoint, header, payload, manifest.MaxBytes)
		cancel()
		switch wait := backOff(got.header, try); {
		case err != nil:
			return reply, err
		case got.status == http.StatusTooManyRequests && try < maxRetries && wait <= maxBackOff:
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				return reply, ctx.Err()
			}
		case got.status != http.StatusOK:
			return reply, fmt.Errorf("%s answered status %d%s", show(endpoint), got.status, reason(body))
		case json.Unmarshal(body, &reply) != nil || !gjson.GetBytes(body, "results").Exists():
			return reply, errors.New("the reply is not a list of search results")
		default:
			return reply, nil
		}
	}
}

func backOff(h http.Header, try int) time.Duration {
	if wait, ok := field.RetryAfter(h); ok {
		return wait
	}
	return time.Second << try
}

// reason finds the message in an error reply, whose shape ARD leaves open.
func reason(body []byte) string {
	for _, path := range []string{"message", "error.message", "error", "detail"} {
		if text := gjson.GetBytes(body, path).Str; text != "" {
			return fmt.Sprintf(", %.200q", text)
		}
	}
	return ""
}
