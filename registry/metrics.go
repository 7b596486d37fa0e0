package registry

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddyard/caddy-ard/internal/admin"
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
		Name: "caddy_ard_registry_search_duration_seconds", Help: "How long POST /search takes.", Buckets: prometheus.ExponentialBuckets(0.00025, 4, 8),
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
	return admin.RegisterMetrics(registry, requests, searchDurations, crawls, upstreamSearches, entryCounts{})
}

func countRequest(id, route string, status int, took time.Duration) {
	requests.WithLabelValues(id, route, strconv.Itoa(status)).Inc()
	if route == "search" {
		searchDurations.WithLabelValues(id).Observe(took.Seconds())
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
