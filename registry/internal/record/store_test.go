package record

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/caddyard/caddy-ard/manifest"
)

// versionOne is a record as releases have stored it. It must stay readable as it is.
const (
	versionOnePath = "ard/registry/default/submitted/a379a6f6eeafb9a55e378c118034e275.json"
	versionOne     = `{"version":1,"url":"https://example.com","state":"failing",
"crawled_at":"2026-01-04T00:00:00Z","indexed_at":"2026-01-02T00:00:00Z","failures":2,
"failing_since":"2026-01-03T00:00:00Z","not_before":"2026-01-05T00:00:00Z",
"documents":[{"url":"https://example.com/a","final":"https://www.example.com/a","condition":"If-None-Match:\"1\"","size":99,
"failing_since":"2026-01-02T00:00:00Z",
"entries":[{"identifier":"urn:air:example.com:a","entry":{"displayName":"<R&D> café","n":1.0}}],
"links":[{"url":"https://example.com/b","depth":1}],
"findings":[{"code":"few-queries","severity":"warning","file":"a","line":1,"column":2,"entry":"e","member":"m","message":"what","fix":"how"}]}],
"first_seen":{"urn:air:example.com:a":"2026-01-01T00:00:00Z"},
"findings":[{"code":"crawl-failed","severity":"error","message":"what","fix":"how"}]}`
)

var exampleKey = NewKey(Submitted, "example.com")

func newStore(t *testing.T) Store {
	return Store{Storage: &certmagic.FileStorage{Path: t.TempDir()}, ID: "default"}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestVersionOneIsReadAndWrittenAsItWasReleased(t *testing.T) {
	day := func(n int) time.Time { return time.Date(2026, 1, n, 0, 0, 0, 0, time.UTC) }
	want := &Record{
		Version: 1, URL: "https://example.com",
		Schedule: Schedule{State: Failing, CrawledAt: day(4), IndexedAt: day(2), Failures: 2, FailingSince: day(3), NotBefore: day(5)},
		Documents: []Document{{
			URL: "https://example.com/a", Final: "https://www.example.com/a", Condition: `If-None-Match:"1"`, Size: 99, FailingSince: day(2),
			Entries: []Entry{{"urn:air:example.com:a", json.RawMessage(`{"displayName":"<R&D> café","n":1.0}`)}},
			Links:   []Link{{"https://example.com/b", 1}},
			Findings: manifest.Findings{{
				Code: "few-queries", Severity: manifest.Warning, Message: "what", Fix: "how",
				Place: manifest.Place{File: "a", Line: 1, Column: 2, Entry: "e", Member: "m"},
			}},
		}},
		FirstSeen: map[string]time.Time{"urn:air:example.com:a": day(1)},
		Findings:  manifest.Findings{{Code: "crawl-failed", Severity: manifest.Error, Message: "what", Fix: "how"}},
	}
	s := newStore(t)
	must(t, s.Storage.Store(t.Context(), versionOnePath, []byte(versionOne)))
	got, err := s.Load(t.Context(), exampleKey)
	must(t, err)
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{})); diff != "" {
		t.Errorf("loaded (-want +got):\n%s", diff)
	}

	must(t, s.Save(t.Context(), exampleKey, want))
	saved, err := s.Storage.Load(t.Context(), versionOnePath)
	must(t, err)
	if diff := cmp.Diff(strings.ReplaceAll(versionOne, "\n", "")+"\n", string(saved)); diff != "" {
		t.Errorf("saved (-want +got):\n%s", diff)
	}
}

func TestANewerRecordIsToldFromADamagedOne(t *testing.T) {
	s := newStore(t)
	for stored, isNewer := range map[string]bool{`{"version":2}`: true, `{"documents":"elsewhere","version":2}`: true, versionOne[:90]: false, "": false, "{}": false} {
		must(t, s.Storage.Store(t.Context(), versionOnePath, []byte(stored)))
		if _, err := s.Load(t.Context(), exampleKey); !errors.Is(err, ErrUnreadable) || errors.Is(err, ErrNewer) != isNewer {
			t.Errorf("%q gives %v", stored, err)
		}
	}
}

func TestRecordsAreKeptApartByIDAndKind(t *testing.T) {
	s := newStore(t)
	must(t, s.Save(t.Context(), exampleKey, new(Record)))
	wantKeys := func(s Store, kind Kind, want ...Key) {
		t.Helper()
		if got, err := s.Keys(t.Context(), kind); err != nil || !cmp.Equal(want, got) {
			t.Errorf("%s has the %s keys %v (%v), want %v", s.ID, kind, got, err, want)
		}
	}
	wantKeys(s, Submitted, exampleKey)
	wantKeys(s, Listed)
	wantKeys(Store{s.Storage, "other"}, Submitted)

	must(t, s.Delete(t.Context(), exampleKey))
	must(t, s.Delete(t.Context(), exampleKey))
	if _, err := s.Load(t.Context(), exampleKey); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a deleted record gives %v", err)
	}
}
