package api

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/registry/internal/federation"
	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/turns"
)

// QueryTimeout stops a slow query, such as one whose filter must parse very many entries.
const QueryTimeout = 5 * time.Second

// Find returns the page of this registry's index that pageToken points to, and the token of
// the next page. It never asks an upstream.
func (reg Registry) Find(ctx context.Context, q index.Query, paging index.Paging, pageToken string) (page index.Page, next string, err error) {
	t, err := decodeToken(q, paging, pageToken)
	if err != nil {
		return page, "", err
	}
	return reg.findAfter(ctx, q, paging, t)
}

func (reg Registry) findAfter(ctx context.Context, q index.Query, paging index.Paging, t token) (page index.Page, next string, err error) {
	if t.Merged != nil {
		return page, "", invalid("the pageToken is one for federation auto; send that mode again, or leave the token out")
	}
	ctx, cancel := context.WithTimeout(ctx, QueryTimeout)
	defer cancel()
	paging.After = t.After
	page, err = reg.Index.Search(ctx, q, paging)
	return page, token{After: page.Next}.encode(q, paging), err
}

// searchReply is the answer to a search.
type searchReply struct {
	results   []federation.Result
	referrals []ardapi.Referral
	pageToken string
	// notes are for a model. ARD allows no such member in the reply of /search.
	notes []string
	// missed and keywordsOnly go into headers.
	missed       []string
	keywordsOnly bool
	// total is only for a search of our own index with Paging.Count.
	total int
}

// search answers a request, for both /search and the MCP tool.
func (reg Registry) search(ctx context.Context, req searchRequest, space room, notes []string) (found searchReply, err error) {
	paging := index.Paging{Size: req.pageSize, MaxBytes: maxEntryBytes, Tools: toolsPerResult}
	t, err := decodeToken(req.Query, paging, req.pageToken)
	if err != nil {
		return searchReply{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, QueryTimeout)
	defer cancel()
	defer func(start time.Time) {
		foundNothing := err == nil && len(found.results) == 0 && req.pageToken == "" && found.pageToken == ""
		reg.Searched(Search{Text: req.Text, Results: len(found.results), FoundNothing: foundNothing, Took: time.Since(start)})
	}(time.Now())
	for {
		if found, err = reg.searchPage(ctx, req, paging, t); err != nil {
			return found, err
		}
		found.notes = slices.Clip(notes)
		// Upstreams' results, or our own members, can overfill a reply. Only a shorter page has the right token.
		err = InTurn(ctx, found.results, func() { paging.Size = reg.fit(&found, space) })
		if err != nil || paging.Size == len(found.results) {
			return found, err
		}
	}
}

// InTurn is turns.Do for work that reads the entries of results.
func InTurn(ctx context.Context, results []federation.Result, work func()) error {
	size := 0
	for _, result := range results {
		size += len(result.Entry)
	}
	return turns.Do(ctx, size, work)
}

func (reg Registry) searchPage(ctx context.Context, req searchRequest, paging index.Paging, t token) (searchReply, error) {
	// A merged list goes on even if a reload has removed the last upstream.
	if req.federation == ardapi.FederationAuto && (len(reg.Upstreams) > 0 || t.Merged != nil) {
		return reg.searchFederated(ctx, req, paging, t)
	}

	page, next, err := reg.findAfter(ctx, req.Query, paging, t)
	found := searchReply{results: make([]federation.Result, len(page.Hits)), pageToken: next, total: page.Total, keywordsOnly: page.Ranking == index.KeywordsOnly}
	for i := range page.Hits {
		found.results[i] = federation.OwnResult(&page.Hits[i], reg.Base)
	}
	if req.federation == ardapi.FederationReferrals {
		for _, u := range reg.Upstreams {
			found.referrals = append(found.referrals, u.Referral())
		}
	}
	return found, err
}

func (reg Registry) searchFederated(ctx context.Context, req searchRequest, paging index.Paging, t token) (searchReply, error) {
	// A token from before the registry had upstreams continues the list of its own results.
	state := federation.State{OwnAfter: t.After}
	if t.Merged != nil {
		state = *t.Merged
	}
	page, err := federation.Search(ctx, reg.Upstreams, federation.Request{
		Index: reg.Index, Base: reg.Base, Block: reg.Block,
		Query: req.Query, Context: req.rawContext, PageSize: paging.Size, MaxBytes: paging.MaxBytes, Tools: paging.Tools, State: state,
	})
	return searchReply{
		results: page.Results, pageToken: token{Merged: page.Next}.encode(req.Query, index.Paging{}),
		missed: page.Missed, keywordsOnly: page.KeywordsOnly,
	}, err
}

// encode returns the reply's body. It does not use encoding/json for the entries, which
// are valid JSON already: validating them again would take most of a search's time.
func (r searchReply) encode() []byte {
	size := 1<<10 + len(r.pageToken)
	for _, result := range r.results {
		size += len(result.Entry) + len(result.Source) + len(addedMembers)
	}
	out := append(make([]byte, 0, size), `{"results":[`...)
	var source, quotedSource string
	for i, result := range r.results {
		if i > 0 {
			out = append(out, ',')
		}
		if i == 0 || result.Source != source {
			source, quotedSource = result.Source, jsondoc.Quote(result.Source)
		}
		out = append(out, result.Entry[:len(result.Entry)-len("}")]...)
		out = strconv.AppendInt(append(out, `,"score":`...), int64(result.Score), 10)
		out = append(out, `,"source":`+quotedSource+"}"...)
	}
	referrals := []byte("[]")
	if len(r.referrals) > 0 {
		referrals, _ = json.Marshal(r.referrals) // Strings always encode.
	}
	out = append(append(out, `],"referrals":`...), referrals...)
	if r.pageToken != "" {
		out = append(out, `,"pageToken":"`+r.pageToken+`"`...)
	}
	if len(r.notes) > 0 {
		out = append(append(out, `,"notes":`...), marshal(r.notes)...)
	}
	return append(out, "}\n"...)
}

// setHeaders tells the client what the results lack.
func (r searchReply) setHeaders(h http.Header) {
	if r.keywordsOnly {
		h.Set(ardapi.RankingHeader, ardapi.RankingKeywords)
	}
	if len(r.missed) > 0 {
		urls := make([]string, len(r.missed))
		for i, missed := range r.missed {
			urls[i] = strings.ReplaceAll(missed, ",", "%2C") // Commas separate the URLs.
		}
		h.Set(ardapi.MissedHeader, strings.Join(urls, ", "))
	}
}

func (reg Registry) serveSearch(w *replyWriter, r *http.Request, body []byte) error {
	req, err := parseSearch(body)
	if err != nil {
		return err
	}
	found, err := reg.search(r.Context(), req, room{bytes: index.MaxReply}, nil)
	if err != nil {
		return err
	}
	found.setHeaders(w.Header())
	writeEncoded(w, found.encode())
	return nil
}
