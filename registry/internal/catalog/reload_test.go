package catalog

import (
	"testing"
	"time"
)

func TestAShorterRecrawlAppliesAtOnce(t *testing.T) {
	run(t, func(f *fixture) {
		f.publish("shop.test")
		f.list("shop.test")
		f.start()
		f.Set(shop, serve(entry("shop.test:b")))
		f.Recrawl = time.Minute
		f.reload()
		settle(time.Minute)
		f.want("shop.test:b")
	})
}
