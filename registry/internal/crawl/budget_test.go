package crawl

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/crawl/crawltest"
)

func padded(id string, size int) http.HandlerFunc {
	return text(crawltest.Document(entry(id)) + strings.Repeat(" ", size))
}

func TestSlowSendersShareABudget(t *testing.T) {
	for _, length := range []string{"", "8000000"} {
		runCase(t, "length "+length, func(f *fixture) {
			const senders, sent = 12, 2 << 20
			var taken atomic.Int32
			var crawls sync.WaitGroup
			ctx, cancel := context.WithCancel(f.Context())
			for i := range senders {
				host := fmt.Sprintf("slow%d.test", i)
				f.Set(host+manifest.Path, func(w http.ResponseWriter, r *http.Request) {
					if length != "" {
						w.Header().Set("Content-Length", length)
					}
					if _, err := io.WriteString(w, strings.Repeat(" ", sent)); err == nil {
						taken.Add(1)
					}
					<-r.Context().Done()
				})
				crawls.Go(func() { f.crawler.Crawl(ctx, submitted(host), nil) })
			}
			synctest.Wait()
			if got := int(taken.Load()); got != slotSizes[2].count {
				f.Errorf("%d large bodies are being read", got)
			}

			began := time.Now()
			for _, size := range []int{0, 100 << 10, 900 << 10} {
				f.Set(shop, padded("shop.test:a", size))
				f.want(f.crawl(submitted("shop.test")), "indexed shop.test:a")
			}
			f.Set(shop, padded("shop.test:a", sent))
			f.want(f.crawl(listed("shop.test")), "indexed shop.test:a")
			if waited := time.Since(began); waited > 0 {
				f.Errorf("healthy sources have waited %s", waited)
			}

			cancel()
			crawls.Wait()
			for _, slots := range f.crawler.budgets[false] {
				if len(slots) > 0 {
					f.Errorf("%d slots are still taken", len(slots))
				}
			}
		})
	}
}

func TestASiteIsNotBlamedForAFullBudget(t *testing.T) {
	run(t, func(f *fixture) {
		for range slotSizes[0].count {
			f.crawler.budgets[false][0] <- struct{}{}
		}
		f.Set(shop, padded("shop.test:a", 100<<10))
		if got := f.want(f.crawl(submitted("shop.test"+manifest.Path)), "failing !crawl-failed").Findings[0]; !strings.Contains(got.Message, "the registry is busy") {
			f.Errorf("the finding is %s", got)
		}
	})
}
