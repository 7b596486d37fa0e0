package audit

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestRegistry(t *testing.T) {
	const ours, sibling, other = `{"identifier":"urn:air:shop.example:search"}`, `{"identifier":"urn:air:shop.example:b"}`, `{"identifier":"urn:air:bank.example:a"}`
	results := func(token string, items ...string) http.HandlerFunc {
		return reply(200, `{"pageToken":"`+token+`","results":[`+strings.Join(items, ",")+`]}`)
	}
	paged := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch request := gjson.ParseBytes(body); {
		case r.Method != http.MethodPost || request.Get("federation").Str != "none" || request.Get("pageSize").Int() > 100:
			reply(400, "")(w, r)
		case request.Get("query.text").Str != "find a red bike":
			results("", other)(w, r)
		case request.Get("pageToken").Str == "":
			results("next", other, other)(w, r)
		default:
			results("", other, ours)(w, r)
		}
	}
	calls := 0
	busyAtFirst := func(w http.ResponseWriter, r *http.Request) {
		if calls++; calls <= 2 {
			reply(429, "", "Retry-After: 0")(w, r)
		} else {
			results("", ours)(w, r)
		}
	}
	for name, tc := range map[string]struct {
		search     http.HandlerFunc
		want, says string
	}{
		"paging":        {paged, "note registry-rank, warning registry-not-ranked", `rank 4 for "find a red bike"`},
		"busy at first": {busyAtFirst, "note registry-rank", "rank 1"},
		"a sibling":     {results("", sibling), "warning registry-not-ranked", "not among the first 1 results"},
		"not indexed":   {results("same", other), "warning registry-not-indexed", "submit the domain"},
		"always busy":   {reply(429, "", "Retry-After: 0"), "warning registry-error", "status 429"},
		"busy for long": {reply(429, "", "Retry-After: 3600"), "warning registry-error", "status 429"},
		"an error":      {reply(401, `{"error":{"message":"no key"}}`), "warning registry-error", `status 401, "no key"`},
		"garbage":       {html200(webPage), "warning registry-error", "not a list of search results"},
	} {
		// The user names the registry, so it may be private although the site is public.
		registry := &url.URL{Scheme: "http", Host: "inside.example", Path: "/v1/"}
		report := run(t, "shop.example", Options{Network: mockSite(t, routes{"/v1/search": tc.search}), Registry: registry})
		if summary(report) != tc.want || !strings.Contains(report.Findings[0].String(), tc.says) || report.Incomplete != strings.HasSuffix(tc.want, "error") {
			t.Errorf("%s: got %+v", name, report)
		}
	}
}
