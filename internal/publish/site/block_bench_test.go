package site

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/web"
)

// BenchmarkGarbageCollection measures what each cached tenant adds to the heap, and to
// the CPU time of a garbage collection.
func BenchmarkGarbageCollection(b *testing.B) {
	const tenants = 50_000
	var entries []string
	for _, subject := range []string{"orders", "returns", "invoices"} {
		entries = append(entries, fmt.Sprintf(`{"identifier": "%s", "displayName": "Shop %[1]s", "type": "application/mcp-server-card+json",
			"url": "/%[1]s/server-card", "description": "Looks up and changes a customer's %[1]s.",
			"representativeQueries": ["show my latest %[1]s", "find %[1]s from last March"]}`, subject))
	}
	document := []byte(`{"entries": [` + strings.Join(entries, ",") + "]}")
	block, _ := newTestBlock(b, Config{}, func(_ context.Context, req source.Request) (source.Result, error) {
		return source.Result{Outcome: source.Found, Body: document, Version: strings.Clone(req.Host[:8])}, nil
	}, DefaultCacheSize)
	for i := range tenants {
		block.Manifest(request, web.Origin{Host: fmt.Sprintf("shop-%06d.example", i)})
	}
	samples := []metrics.Sample{{Name: "/cpu/classes/gc/total:cpu-seconds"}, {Name: "/gc/heap/live:bytes"}}
	runtime.GC()
	metrics.Read(samples)
	before := samples[0].Value.Float64()
	for b.Loop() {
		runtime.GC()
	}
	metrics.Read(samples)
	b.ReportMetric((samples[0].Value.Float64()-before)*1e9/float64(b.N)/tenants, "gc-ns/tenant")
	b.ReportMetric(float64(samples[1].Value.Uint64())/tenants, "B/tenant")
	runtime.KeepAlive(block)
}
