// Package ardapi has the wire types of an ARD registry's API, and a client for it.
package ardapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

// These response headers tell a client what the results of a search lack.
// They are headers because ARD allows no further member in the body.
const (
	// RankingHeader has the value RankingKeywords if the results could not be ranked by meaning.
	RankingHeader   = "ARD-Ranking"
	RankingKeywords = "keywords"
	// MissedHeader lists the base URLs of the upstream registries whose results are missing.
	MissedHeader = "ARD-Missed-Upstreams"
)

// These are the members that our own registry adds to a result.
const (
	ToolsMember    = "caddyard:tools"
	EndpointMember = "caddyard:endpoint"
	StatusMember   = "caddyard:status"
)

// The federation modes of a search.
const (
	// FederationAuto merges the results of the registry's upstreams with its own.
	FederationAuto = "auto"
	// FederationReferrals returns the registry's own results, and lists its upstreams.
	FederationReferrals = "referrals"
	// FederationNone returns only the registry's own results.
	FederationNone = "none"
)

// FederationModes lists all federation modes.
var FederationModes = []string{FederationAuto, FederationReferrals, FederationNone}

// SearchRequest is the body of a registry's POST /search.
type SearchRequest struct {
	Query      Query  `json:"query"`
	Federation string `json:"federation,omitempty"`
	PageSize   int    `json:"pageSize,omitempty"`
	PageToken  string `json:"pageToken,omitempty"`
}

// Query says what to search for.
type Query struct {
	Text   string              `json:"text"`
	Filter map[string][]string `json:"filter,omitempty"`
	// Context is a JSON-LD context that defines the prefixes in the keys of Filter.
	Context json.RawMessage `json:"@context,omitempty"`
}

// SearchReply is the answer to a SearchRequest.
type SearchReply struct {
	// Results holds entries with their score and source. ARD requires only their identifier.
	Results   []json.RawMessage `json:"results"`
	Referrals []Referral        `json:"referrals,omitempty"`
	PageToken string            `json:"pageToken,omitempty"`

	// Missed and KeywordsOnly come from MissedHeader and RankingHeader.
	Missed       []string `json:"-"`
	KeywordsOnly bool     `json:"-"`
}

// Referral names another registry to ask.
type Referral struct {
	Identifier  string `json:"identifier"`
	DisplayName string `json:"displayName"`
	Type        string `json:"type"`
	URL         string `json:"url"`
}

// SubmitReply is the answer to a registry's POST /submit.
type SubmitReply struct {
	Status  string `json:"status"`
	Entries int    `json:"entries"`
	// Removed counts the entries that were listed before, if Status is StatusRemoved.
	Removed  int               `json:"removed,omitempty"`
	Findings manifest.Findings `json:"findings"`
	Omissions
}

// Omissions counts what is missing from the reply to a submission, be it accepted or refused.
type Omissions struct {
	// LeftOut counts the entries that an error keeps out.
	LeftOut int `json:"leftOut,omitempty"`
	// MoreFindings counts the findings that the reply has no room for.
	MoreFindings int `json:"moreFindings,omitempty"`
}

// StatusRemoved is the status of a submission of a site that was listed, and has no entries any more.
const StatusRemoved = "removed"

// Registry is a client of one ARD registry.
type Registry struct {
	// Base is the URL that the routes are under.
	Base      *url.URL
	transport web.HeaderTransport
	// Retries is how many times a request is repeated after a 429.
	Retries int
	// SameOriginOnly makes a redirect to another origin an error.
	SameOriginOnly bool
}

// BaseURL returns a registry's base URL, without a password. It accepts the base URL
// or the /search URL, since deployed registries mix the two up.
func BaseURL(address *url.URL) *url.URL {
	trim := func(path string) string { return strings.TrimSuffix(strings.TrimRight(path, "/"), "/search") }
	base := *address
	base.Path, base.RawPath, base.User, base.ForceQuery = trim(base.Path), trim(base.RawPath), nil, false
	return &base
}

// SameRegistry reports whether two base or /search URLs name the same registry.
func SameRegistry(a, b *url.URL) bool {
	return web.SameOrigin(a, b) && BaseURL(a).Path == BaseURL(b).Path
}

// NewRegistry returns a client for the registry at a base URL or a /search URL.
// The header, and any password in the URL, are sent only to that URL's origin.
func NewRegistry(address *url.URL, header http.Header, transport http.RoundTripper) *Registry {
	if user := address.User; user != nil && header.Get("Authorization") == "" {
		password, _ := user.Password()
		basic := http.Request{Header: http.Header{}}
		maps.Copy(basic.Header, header)
		basic.SetBasicAuth(user.Username(), password)
		header = basic.Header
	}
	return &Registry{Base: BaseURL(address), transport: web.HeaderTransport{Transport: transport, Origin: address, Header: header}}
}

// StatusError is a registry's answer with a status other than 200.
type StatusError struct {
	URL    *url.URL
	Status int
	Body   []byte
	// RetryAfter is the value of the Retry-After header, or zero.
	RetryAfter time.Duration
}

// Error quotes the message in the body. ARD does not define an error's shape, so it
// looks in the usual places.
func (e *StatusError) Error() string {
	text := fmt.Sprintf("%s answered status %d", web.DisplayURL(e.URL), e.Status)
	for _, path := range []string{"message", "error.message", "error", "detail"} {
		if message := gjson.GetBytes(e.Body, path).Str; message != "" {
			return fmt.Sprintf("%s, %.200q", text, message)
		}
	}
	return text
}

// StatusOf returns the status of the StatusError in err, or zero if there is none.
func StatusOf(err error) int {
	if reply, ok := errors.AsType[*StatusError](err); ok {
		return reply.Status
	}
	return 0
}

// ErrBadReply means that a registry's answer is too large or has the wrong shape.
// Errors that wrap it do not quote the answer.
var ErrBadReply = errors.New("the reply cannot be used")

// Search asks for one page of results.
func (r *Registry) Search(ctx context.Context, request SearchRequest) (SearchReply, error) {
	payload, err := json.Marshal(request)
	if err != nil {
		return SearchReply{}, err
	}
	resp, err := r.post(ctx, "search", payload, 10*time.Second)
	if err != nil {
		return SearchReply{}, err
	}
	reply, err := parseSearchReply(resp.body)
	reply.KeywordsOnly = resp.header.Get(RankingHeader) == RankingKeywords
	for _, line := range resp.header.Values(MissedHeader) {
		reply.Missed = append(reply.Missed, strings.Fields(strings.ReplaceAll(line, ",", " "))...)
	}
	return reply, err
}

// parseSearchReply counts the items of a list before it copies them, since a few
// megabytes can hold millions. A malformed referral does not spoil the results.
func parseSearchReply(body []byte) (reply SearchReply, _ error) {
	const maxReferrals = 100
	errShape := fmt.Errorf("%w: it is not a list of search results", ErrBadReply)
	if !json.Valid(body) {
		return reply, errShape
	}
	root := gjson.ParseBytes(body)
	results, token := root.Get("results"), root.Get("pageToken")
	if token.String() == "" {
		token = root.Get("nextPageToken") // Some registries use this name.
	}
	switch {
	case !results.Exists(), !results.IsArray() && results.Type != gjson.Null, token.Type != gjson.String && token.Type != gjson.Null:
		return reply, errShape
	case results.Get("#").Int() > manifest.MaxEntries:
		return reply, fmt.Errorf("%w: it is past the limit of %d results", ErrBadReply, manifest.MaxEntries)
	}
	for _, result := range results.Array() {
		reply.Results = append(reply.Results, json.RawMessage(result.Raw))
	}
	root.Get("referrals").ForEach(func(_, item gjson.Result) bool {
		if address := item.Get("url").Str; address != "" {
			reply.Referrals = append(reply.Referrals, Referral{item.Get("identifier").Str, item.Get("displayName").Str, item.Get("type").Str, address})
		}
		return len(reply.Referrals) < maxReferrals
	})
	reply.PageToken = token.Str
	return reply, nil
}

// Submit asks the registry to crawl a domain or a URL now. If the registry refuses,
// the error is a StatusError, and the reply may have findings that say why.
func (r *Registry) Submit(ctx context.Context, target string) (reply SubmitReply, err error) {
	resp, err := r.submit(ctx, target)
	// The body is decoded even after an error, because a refusal has the findings.
	decodeErr := json.Unmarshal(resp.body, &reply)
	if err != nil {
		return reply, err
	}
	if decodeErr != nil || reply.Status != "indexed" && reply.Status != StatusRemoved {
		return SubmitReply{}, errors.New("the reply does not say that the site is indexed")
	}
	return reply, nil
}

// response is an HTTP response whose body has been read.
type response struct {
	status int
	header http.Header
	body   []byte
}

// post sends payload to a route, follows redirects, and retries after a 429.
// The timeout applies to each request. With a StatusError it also returns the response.
func (r *Registry) post(ctx context.Context, route string, payload []byte, timeout time.Duration) (response, error) {
	const maxBackOff = 30 * time.Second
	target := r.Base.JoinPath(route)
	for retries, redirects := 0, 0; ; {
		resp, err := r.send(ctx, target, payload, timeout)
		if err != nil || resp.status == http.StatusOK {
			return resp, err
		}
		if next, ok := r.redirectTarget(target, resp); ok && redirects < web.MaxRedirects {
			target, redirects = next, redirects+1
			continue
		}
		failure := &StatusError{URL: target, Status: resp.status, Body: resp.body}
		wait := web.Backoff{First: time.Second, Max: time.Minute}.After(retries + 1)
		if asked, ok := web.RetryAfter(resp.header); ok {
			wait, failure.RetryAfter = asked, asked
		}
		if resp.status != http.StatusTooManyRequests || retries >= r.Retries || wait > maxBackOff {
			return resp, failure
		}
		if retries++; !web.Sleep(ctx, wait) {
			return response{}, ctx.Err()
		}
	}
}

// redirectTarget returns where a redirect leads, if it is one to follow. The request
// stays a POST even after a 301 or 302, since no registry takes a search as a GET.
func (r *Registry) redirectTarget(from *url.URL, resp response) (*url.URL, bool) {
	location := resp.header.Get("Location")
	if resp.status/100 != 3 || resp.status == http.StatusSeeOther || location == "" {
		return nil, false
	}
	next, err := from.Parse(location)
	return next, err == nil && (!r.SameOriginOnly || web.SameOrigin(next, r.Base))
}

func (r *Registry) send(ctx context.Context, target *url.URL, payload []byte, timeout time.Duration) (response, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no complete answer within %s", timeout))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(payload))
	if err != nil {
		return response{}, err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}}
	resp, err := r.transport.RoundTrip(req)
	if err != nil {
		return response{}, fmt.Errorf("cannot reach %s: %w", web.DisplayURL(target), err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, manifest.MaxBytes+1))
	if len(body) > manifest.MaxBytes {
		err = fmt.Errorf("%w: it is past the limit of %d MiB", ErrBadReply, manifest.MaxBytes>>20)
	}
	return response{resp.StatusCode, resp.Header, body}, err
}
