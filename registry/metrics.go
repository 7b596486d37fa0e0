package registry

import (
	"net/http"
	"strconv"

	"github.com/caddyserver/caddy/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddyard/caddy-ard/internal/admin"
	"github.com/caddyard/caddy-ard/registry/internal/api"
	"github.com/caddyard/caddy-ard/registry/internal/embeddings"
	"github.com/caddyard/caddy-ard/registry/internal/federation"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// The collectors are global so that their values survive a reload, which makes a new
// Prometheus registry. None is labelled by a crawled host: anyone can submit hosts,
// so the number of series would have no bound.
var (
	requests = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "caddy_ard_registry_requests_total", Help: "Requests to a registry, by route and status code.",
	}, []string{"id", "route", "code"})
	searchDurations = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "caddy_ard_registry_search_duration_seconds", Help: "How long a search takes, through the API, MCP or the page.", Buckets: prometheus.ExponentialBuckets(0.00025, 4, 8),
	}, []string{"id"})
	emptySearches = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "caddy_ard_registry_empty_searches_total", Help: "Searches that found nothing.",
	}, []string{"id"})
	crawls = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "caddy_ard_registry_crawls_total", Help: "Crawls of a source, by its kind and the outcome.",
	}, []string{"id", "kind", "outcome"})
	upstreamSearches = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "caddy_ard_registry_upstream_searches_total", Help: "Searches that needed an upstream registry, by its URL and the outcome.",
	}, []string{"id", "upstream", "outcome"})
	entriesDesc       = prometheus.NewDesc("caddy_ard_registry_entries", "Entries that a search can find.", []string{"id"}, nil)
	withoutVectorDesc = prometheus.NewDesc("caddy_ard_registry_entries_without_vector",
		"Entries that have not been embedded yet, and that only keywords can find.", []string{"id"}, nil)
)

// entryCounts is a collector that counts the entries of each index at every scrape.
type entryCounts struct{}

func (entryCounts) Describe(descs chan<- *prometheus.Desc) {
	descs <- entriesDesc
	descs <- withoutVectorDesc
}

func (entryCounts) Collect(metrics chan<- prometheus.Metric) {
	entries, withoutVector := map[string]int{}, map[string]int{}
	for _, h := range running() {
		id, ix := h.config.Store.ID, h.run.Load().Index
		entries[id] += ix.Len()
		if embedded, ok := ix.(*embeddings.Index); ok && h.Embeddings != nil {
			withoutVector[id] += embedded.WithoutVector()
		}
	}
	for id, n := range entries {
		metrics <- prometheus.MustNewConstMetric(entriesDesc, prometheus.GaugeValue, float64(n), id)
	}
	for id, n := range withoutVector {
		metrics <- prometheus.MustNewConstMetric(withoutVectorDesc, prometheus.GaugeValue, float64(n), id)
	}
}

func registerMetrics(registry *prometheus.Registry) error {
	return admin.RegisterMetrics(registry, requests, searchDurations, emptySearches, crawls, upstreamSearches, entryCounts{})
}

func countRequest(id, route string, status int) {
	requests.WithLabelValues(id, route, strconv.Itoa(status)).Inc()
}

// searchObserver returns a function that counts a request's searches, and sets their placeholders.
func searchObserver(id string, r *http.Request) func(api.Search) {
	repl := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
	return func(s api.Search) {
		searchDurations.WithLabelValues(id).Observe(s.Took.Seconds())
		// The series starts at zero with the first search, so that a rate sees its first step.
		if empty := emptySearches.WithLabelValues(id); s.FoundNothing {
			empty.Inc()
		}
		repl.Set("http.ard_registry.search.text", s.Text)
		repl.Set("http.ard_registry.search.results", s.Results)
	}
}

func upstreamCounter(id, upstream string) func(federation.Outcome) {
	return func(outcome federation.Outcome) {
		upstreamSearches.WithLabelValues(id, upstream, string(outcome)).Inc()
	}
}

func crawlCounter(id string) func(record.Kind, record.State) {
	return func(kind record.Kind, outcome record.State) {
		crawls.WithLabelValues(id, string(kind), string(outcome)).Inc()
	}
}
