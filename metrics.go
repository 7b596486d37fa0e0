package caddyard

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/caddyard/caddy-ard/internal/admin"
	"github.com/caddyard/caddy-ard/internal/publish/inject"
	"github.com/caddyard/caddy-ard/internal/publish/source"
)

// The metrics last as long as the process, and are added to each configuration's new
// registry. None has a label for the host name, since clients can make up any number.
var (
	manifestAnswers = prometheus.NewCounterVec(counter("manifest_answers_total", "Answers on the two manifest paths, by status code."), []string{"code"})
	sourceReads     = prometheus.NewCounterVec(counter("source_reads_total", "Reads of files, tenants' documents and the app's documents, by outcome."), []string{"source", "outcome"})
	cacheEvictions  = prometheus.NewCounterVec(counter("cache_evictions_total", "Hosts dropped from a full cache, by whether they were known to be real."), []string{"hosts"})
	pagesEdited     = prometheus.NewCounter(counter("pages_edited_total", "Pages that got a link tag or JSON-LD."))
	pagesSkipped    = prometheus.NewCounterVec(counter("pages_skipped_total", "Responses on a link_tag or json_ld path that were not edited, by reason."), []string{"reason"})

	knownUsage   = cacheUsage("known", func() float64 { known, _ := fullestCaches(); return known })
	unknownUsage = cacheUsage("unknown", func() float64 { _, unknown := fullestCaches(); return unknown })
)

func counter(name, help string) prometheus.CounterOpts {
	return prometheus.CounterOpts{Namespace: "caddy", Subsystem: "ard", Name: name, Help: help}
}

func cacheUsage(hosts string, value func() float64) prometheus.GaugeFunc {
	opts := prometheus.GaugeOpts(counter("cache_usage_ratio", "How full the fullest cache is, from 0 to 1, in its part for known or for unknown hosts."))
	opts.ConstLabels = prometheus.Labels{"hosts": hosts}
	return prometheus.NewGaugeFunc(opts, value)
}

func registerMetrics(registry *prometheus.Registry) error {
	// The commonest series are exported from the start, at zero.
	manifestAnswers.WithLabelValues("200")
	sourceReads.WithLabelValues("tenant", string(source.Unchanged))
	return admin.RegisterMetrics(registry, manifestAnswers, sourceReads, cacheEvictions, knownUsage, unknownUsage, pagesEdited, pagesSkipped)
}

func countAnswer(status int) { manifestAnswers.WithLabelValues(strconv.Itoa(status)).Inc() }

func countRead(kind string, outcome source.Outcome) {
	sourceReads.WithLabelValues(kind, string(outcome)).Inc()
}

func countEviction(known bool) {
	if known {
		cacheEvictions.WithLabelValues("known").Inc()
	} else {
		cacheEvictions.WithLabelValues("unknown").Inc()
	}
}

func countPage(outcome inject.Outcome) {
	if outcome == inject.Edited {
		pagesEdited.Inc()
	} else {
		pagesSkipped.WithLabelValues(string(outcome)).Inc()
	}
}
