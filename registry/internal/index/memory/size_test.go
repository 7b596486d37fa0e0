package memory

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/caddyard/caddy-ard/registry/internal/index"
	"github.com/caddyard/caddy-ard/registry/internal/index/indextest"
)

func liveHeap() int {
	runtime.GC()
	runtime.GC() // A sync.Pool lets go after two.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func put(tb testing.TB, m *Index, source string, entries []index.Entry) {
	tb.Helper()
	if err := m.Replace(tb.Context(), source, entries); err != nil {
		tb.Fatal(err)
	}
}

// measure returns the entries' size, the heap that they add to an index, and MemoryOf's estimate of that.
func measure(tb testing.TB, entries []index.Entry) (size, heap, estimate int) {
	tb.Helper()
	m := new(Index)
	put(tb, m, "first", ordinary(1))
	before := liveHeap()
	put(tb, m, "source", entries)
	heap = liveHeap() - before
	runtime.KeepAlive(m)
	for _, e := range entries {
		size, estimate = size+len(e.JSON), estimate+index.MemoryOf(e.JSON)
	}
	return size, heap, estimate
}

func ordinary(count int) (entries []index.Entry) {
	const format = `{"identifier":"urn:air:shop%[2]d.example:orders%[1]d","displayName":"Orders of shop %[2]d","type":"application/mcp-server-card+json",` +
		`"url":"https://shop%[2]d.example/card.json","description":"Looks up the orders, returns and invoices of a customer, and tracks parcels until they arrive.",` +
		`"representativeQueries":["where is my parcel from shop %[2]d","return item %[1]d"],"capabilities":["getOrder","trackParcel"],"tags":["orders","region%[2]d"],"version":"1.0"}`
	for i := range count {
		entries = append(entries, index.Entry{JSON: fmt.Appendf(nil, format, i, i/10)})
	}
	return entries
}

func TestMemoryOfIsAnUpperBound(t *testing.T) {
	if _, heap, estimate := measure(t, ordinary(1000)); heap > estimate || estimate > 3*heap {
		t.Errorf("ordinary entries take %d bytes, and the estimate is %d", heap, estimate)
	}
	for _, kind := range indextest.CostlyKinds {
		for _, shape := range [][2]int{{1, 60_000}, {33, 8000}, {330, 200}} {
			size, heap, estimate := measure(t, kind.Entries(0, shape[0], shape[1]))
			if heap > estimate || heap > max(4*size, shape[0]*(32<<10)) {
				t.Errorf("%s, %d of %d bytes: they take %d bytes, and the estimate is %d", kind.Name, shape[0], shape[1], heap, estimate)
			}
		}
	}
}

// BenchmarkCostly adds, replaces and removes 8 MB of entries. It reports their heap and its
// estimate for each byte, and the longest that a reader has waited.
func BenchmarkCostly(b *testing.B) {
	for _, kind := range indextest.CostlyKinds {
		for _, count := range []int{8, 1000, 10_000} {
			b.Run(fmt.Sprint(kind.Name, "/", count), func(b *testing.B) {
				rounds := [][]index.Entry{kind.Entries(0, count, 8e6/count), kind.Entries(1, count, 8e6/count), nil}
				size, heap, estimate := measure(b, rounds[0])
				m := new(Index)
				stop := timeReaders(m)
				for b.Loop() {
					for _, entries := range rounds {
						put(b, m, "source", entries)
					}
				}
				b.ReportMetric(stop().Seconds()*1000, "stall-ms")
				b.ReportMetric(float64(heap)/float64(size), "heap/B")
				b.ReportMetric(float64(estimate)/float64(size), "estimate/B")
			})
		}
	}
}

// timeReaders takes the read lock every millisecond. stop returns the longest wait for it.
func timeReaders(m *Index) (stop func() time.Duration) {
	var longest time.Duration
	var reader sync.WaitGroup
	done := make(chan struct{})
	reader.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(time.Millisecond):
				began := time.Now()
				m.Len()
				longest = max(longest, time.Since(began))
			}
		}
	})
	return func() time.Duration {
		close(done)
		reader.Wait()
		return longest
	}
}

// BenchmarkOrdinary loads 20,000 entries, 10 to a source.
func BenchmarkOrdinary(b *testing.B) {
	entries := ordinary(20_000)
	_, heap, estimate := measure(b, entries)
	for b.Loop() {
		m := new(Index)
		for i := 0; i < len(entries); i += 10 {
			put(b, m, fmt.Sprint(i), entries[i:i+10])
		}
	}
	b.ReportMetric(float64(heap)/float64(len(entries)), "heap-B/entry")
	b.ReportMetric(float64(estimate)/float64(len(entries)), "estimate-B/entry")
}
