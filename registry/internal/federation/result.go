package federation

import (
	"cmp"
	"encoding/json"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/hostname"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/index"
)

const (
	// maxResultSize is the same as the crawler's limit on an entry.
	maxResultSize = 1 << 20
	maxSourceSize = 4096
)

// check turns one of an upstream's results into a candidate. It reports false if the
// result is not a valid entry, is blocked, or does not pass the filter.
func (s *search) check(raw json.RawMessage, from *Upstream) (candidate, bool) {
	entry, ok := validEntry(raw, from.client.Base)
	if !ok || slices.ContainsFunc(s.Block, func(blocked string) bool { return hostname.Within(entry.Publisher(), blocked) }) {
		return candidate{}, false
	}
	// Some JSON decoders ignore case, so no other spelling of these two may stay.
	entry.Extra = slices.DeleteFunc(entry.Extra, func(m manifest.Member) bool {
		return strings.EqualFold(m.Name, "score") || strings.EqualFold(m.Name, "source")
	})
	result := Result{
		Entry:  index.WithoutOwnMembers(entry.Encode()),
		Score:  int(math.Round(min(max(gjson.GetBytes(raw, "score").Num, 0), 100))),
		Source: gjson.GetBytes(raw, "source").Str,
	}
	if !isRegistryURL(result.Source) {
		result.Source = from.URL()
	}
	return candidate{Result: result, identifier: entry.Identifier}, mayPass(result.Entry, s.Query.Filters)
}

// mayPass applies the filters for which a result has a value. The upstream has applied
// the others to its whole entry, of which the result may be only a part.
func mayPass(result json.RawMessage, filters []index.Filter) bool {
	parsed := gjson.ParseBytes(result)
	for _, f := range filters {
		values := map[string]bool{}
		f.Key.Each(parsed, func(value string) { values[value] = true })
		if len(values) > 0 && !slices.ContainsFunc(f.Values, func(wanted string) bool { return values[f.Key.Normalize(wanted)] }) {
			return false
		}
	}
	return true
}

// validEntry repairs and checks a result as if its publisher had served it in a manifest,
// except that ARD requires only the identifier of a result.
func validEntry(raw json.RawMessage, base *url.URL) (manifest.Entry, bool) {
	if len(raw) > maxResultSize {
		return manifest.Entry{}, false
	}
	m, _ := manifest.Parse("", slices.Concat([]byte(`{"entries":[`), raw, []byte("]}")))
	if m == nil || len(m.Entries) != 1 || m.Entries[0].Publisher() == "" {
		return manifest.Entry{}, false
	}
	sent := m.Entries[0]
	m.Entries[0] = withStandIns(sent)
	// With an origin, Check refuses a relative URL, which a client could not resolve.
	site := manifest.Site{Origin: base.Scheme + "://" + base.Host, Publisher: sent.Publisher()}
	valid, _ := m.Check(site, manifest.Crawled)
	if len(valid.Entries) == 0 {
		return manifest.Entry{}, false
	}
	sent.Extra = valid.Entries[0].Extra // Check leaves out optional members of the wrong shape.
	return sent, true
}

// withStandIns fills in what a manifest's entry needs and a result may lack, so
// that the rules judge only the members that it has.
func withStandIns(e manifest.Entry) manifest.Entry {
	e.DisplayName = cmp.Or(e.DisplayName, "Unnamed")
	e.Type = cmp.Or(e.Type, manifest.MediaType) // A catalog's data has the strictest rules.
	if e.URL == "" && e.Data == nil {
		e.URL = "https://unknown.invalid/"
	}
	return e
}

func isRegistryURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && len(text) <= maxSourceSize && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" && u.User == nil
}
