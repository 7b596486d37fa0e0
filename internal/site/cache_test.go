package site

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/discover"
)

const smallDocument = `{"entries":[{"identifier":"a","displayName":"A","type":"a/b","url":"/a"}]}`

func startBlock(t *testing.T, cfg Config, cache *Cache) *Block {
	b, err := New(cfg, Hooks{Log: zap.NewNop(), OnRead: func(string, discover.Outcome) {}}, cache)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b
}

// newTestBlock has tenants whose names start with "real", and counts their reads.
func newTestBlock(t *testing.T, cache *Cache, realReads *atomic.Int32) func(host string) View {
	b := startBlock(t, Config{Tenant: &Tenant{Load: func(_ context.Context, host, _ string) (Document, error) {
		if !strings.HasPrefix(host, "real") {
			return Document{Absent: true}, nil
		}
		realReads.Add(1)
		return Document{Body: []byte(smallDocument)}, nil
	}}}, cache)
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	return func(host string) View { return b.Manifest(r, Origin{Host: host}) }
}

func TestMadeUpHostsStayInTheirBudgetAndPushOutNoSite(t *testing.T) {
	cache := NewCache()
	var reads atomic.Int32
	get := newTestBlock(t, cache, &reads)
	visitSites := func() {
		for i := range 100 {
			if get(fmt.Sprintf("real%d.example", i)).Edition == nil {
				t.Fatalf("site %d has no manifest", i)
			}
		}
	}
	visitSites()
	for i := range 2 * strangerBudget / siteOverhead {
		if v := get(fmt.Sprintf("made-up%d.example", i)); v != (View{Origin: v.Origin}) {
			t.Fatalf("got %+v", v)
		}
	}
	visitSites()
	cache.strangers.CleanUp()
	if size := cache.strangers.WeightedSize(); size > strangerBudget || size < strangerBudget/2 || reads.Load() != 100 {
		t.Errorf("made-up hosts take %d bytes, and 100 sites were read %d times", size, reads.Load())
	}
}

func TestSitesPastTheBudgetAreStillServed(t *testing.T) {
	const budget = 100 << 10
	cache := newCache(budget, budget)
	get := newTestBlock(t, cache, new(atomic.Int32))
	for i := range 1000 {
		host := fmt.Sprintf("real%d.example", i%500)
		if v := get(host); v.Edition == nil || !strings.Contains(string(v.Edition.Body), "urn:air:"+host+":a") {
			t.Fatalf("%s: got %+v", host, v)
		}
	}
	cache.sites.CleanUp()
	if size := cache.sites.WeightedSize(); size > budget || size < budget/2 {
		t.Errorf("sites take %d bytes", size)
	}
}

func TestSlots(t *testing.T) {
	s := newSlots(maxReads)
	taken := map[slotKind]int{}
	for _, kind := range []slotKind{doubtful, proven} {
		for s.try(kind) {
			taken[kind]++
		}
	}
	if taken[doubtful] != 24 || taken[proven] != 8 {
		t.Errorf("got %v", taken)
	}
}
