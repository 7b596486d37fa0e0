package derive

import (
	"encoding/json"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func wordsOf(d *Document) []string {
	return slices.Concat(d.Self.Queries, d.Self.Capabilities, d.Self.Tags)
}

func TestInternalOperations(t *testing.T) {
	const file = `openapi: 3.1.0
info: {title: Rail}
tags: [{name: crew, x-internal: FLAG}, {name: unused, x-internal: FLAG}, {name: signals}]
paths:
  /a: {get: {operationId: a, summary: Set a signal to red, tags: [signals], x-internal: FLAG}}
  /b: {x-internal: FLAG, get: {operationId: b, summary: Open the depot gate}}
  /c: {get: {operationId: c, summary: Show the crew roster, tags: [trains, crew]}}
  /d: {x-internal: FLAG, $ref: '#/components/pathItems/shared'}
  /e: {$ref: '#/components/pathItems/shared'}
components:
  pathItems:
    shared: {get: {operationId: list, summary: List the trains, tags: [trains], x-internal: false}}
`
	for _, flag := range []string{"true", "True", "TRUE", "yes", "on", `"true"`, "1"} {
		body := strings.ReplaceAll(file, "FLAG", flag)
		if diff := cmp.Diff([]string{"List the trains", "list", "trains"}, wordsOf(mustRead(t, body))); diff != "" {
			t.Errorf("%s: %s", flag, diff)
		}
		offer, err := ReadOffer([]byte(body), &url.URL{Scheme: "https", Host: "rail.example", Path: "/doc"})
		if err != nil || len(offer.Tools) != 1 || offer.Tools[0].Path != "/e" {
			t.Errorf("%s: got %v, %v", flag, offer.Tools, err)
		}
	}
	for _, flag := range []string{"false", "no", "off", "null"} {
		if got := mustRead(t, strings.ReplaceAll(file, "FLAG", flag)).Self.Capabilities; len(got) != 4 {
			t.Errorf("%s: got %q", flag, got)
		}
	}
}

func TestExcludedOperations(t *testing.T) {
	const v3 = "openapi: 3.0.0\n"
	for _, tc := range []struct {
		head, own, stripped, pattern string
		isExcluded                   bool
	}{
		{v3, "", "", "/staff/*", true},
		{v3, "", "", "/staff", true},
		{v3, "", "", "/staff/*/pay/*", true},
		{v3, "", "", "/sta", false},
		{v3, "", "", "/", false},
		{v3, "", "/rail", "/rail/staff/*", true},
		{v3 + "servers: [{url: /rail}]\n", "", "/rail", "/rail/staff/*", true},
		{v3 + "servers: [{url: /v1}]\n", "", "", "/staff/*", false},
		{v3 + "servers: [{url: /v1}, {url: 'http://app:80/{v}/', variables: {v: {default: v2}}}]\n", "", "", "/v2/staff/*", true},
		{v3, "servers: [{url: '/{v}', variables: {v: {default: own}}}], ", "", "/own/*", true},
		{v3, "servers: [{url: /open}, {url: /own}], ", "", "/own/*", true},
		{"swagger: '2.0'\nbasePath: /v1\n", "", "", "/v1/staff/*", true},
	} {
		body := tc.head + "info: {title: Rail}\ntags: [{name: crew}]\npaths:\n" +
			"  /trains: {get: {operationId: list, summary: List the trains}}\n" +
			"  /staff/{id}/pay: {get: {" + tc.own + "operationId: pay, summary: Show a driver's pay, tags: [crew]}}\n"
		want := []string{"List the trains", "Show a driver's pay", "list", "pay", "crew"}
		if tc.isExcluded {
			want = []string{"List the trains", "list"}
		}
		at := here
		at.Exclude = Exclusion{Stripped: tc.stripped, Matches: func(p string) bool { ok, _ := path.Match(tc.pattern, p); return ok }}
		fresh, err := Read([]byte(body), at)
		if err != nil {
			t.Fatal(err)
		}
		encoded, err := json.Marshal(mustRead(t, body))
		saved := new(Document)
		if err != nil || json.Unmarshal(encoded, saved) != nil {
			t.Fatalf("cannot restore %s: %v", encoded, err)
		}
		saved.Exclude(at.Exclude)
		if diff := cmp.Diff(want, wordsOf(fresh)) + cmp.Diff(want, wordsOf(saved)); diff != "" {
			t.Errorf("%+v: %s", tc, diff)
		}
		offer, err := ReadOffer([]byte(body), &url.URL{Scheme: "https", Host: "rail.example", Path: "/doc"}, Exclusion{}, at.Exclude)
		if err != nil || slices.ContainsFunc(offer.Tools, func(tool Tool) bool { return tool.Name == "pay" }) == tc.isExcluded {
			t.Errorf("%+v: got the tools %v, %v", tc, offer.Tools, err)
		}
	}
}
