package catalog

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/storageutil/storagetest"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/inspect"
	"github.com/caddyard/caddy-ard/registry/internal/quota"
)

func TestAProvidersTenantsGetThroughAndAStrangerGainsNothing(t *testing.T) {
	skipIfShort(t)
	const tenants = 2000
	runOn(t, storagetest.Kinds[0], "", func(f *fixture) {
		provider := netip.MustParseAddr("198.51.100.7")
		f.Exempt, f.Inspect = quota.Networks{netip.MustParsePrefix("198.51.100.0/24")}, inspect.Off
		publish := func(i int, names ...string) string {
			host, entries := fmt.Sprintf("t%d.shops.test", i), []string{}
			for _, name := range names { // Those of one name are past the 16 MiB of a domain.
				entries = append(entries, `{"identifier": "urn:air:`+host+":"+name+`", "displayName": "A", "type": "application/json", "data": {"a": "`+strings.Repeat("x", 9000)+`"}}`)
			}
			f.Set(host+manifest.Path, serve(entries...))
			return host
		}
		add := func(client netip.Addr, host string) int {
			outcome, err := f.run.Add(f.Context(), client, "http://"+host)
			f.must(err)
			return outcome.Entries
		}
		wantEntries := func(when string, want int) {
			if got := f.run.Index.Len(); got != want {
				f.Errorf("%s there are %d entries, want %d", when, got, want)
			}
		}
		f.start()
		add(someone, publish(0, "a")) // The provider takes it over.
		for i := range tenants {
			add(provider, publish(i, "a"))
		}
		wantEntries("at first", tenants)

		add(someone, "t1.shops.test") // That does not end its exemption.
		f.start()
		for i := range 101 {
			add(netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}), publish(tenants+i, "a"))
		}
		wantEntries("after the strangers", tenants+100)
		for i := range tenants {
			publish(i, "a", "b")
		}
		f.restartAfter(day)
		settle(moment)
		wantEntries("after a recrawl", 2*tenants+100)

		f.MaxMemory = 1
		f.reload()
		if add(provider, publish(tenants+200, "a")) != 0 {
			f.Error("max_memory does not apply")
		}

		f.Exempt, f.MaxMemory = nil, 1<<30
		f.reload()
		if used := f.run.used["shops.test"]; used.Hosts != tenants+100 || used != f.run.used[""] || len(f.run.used) != 2 {
			f.Errorf("without exempt, the domain has %v of %v, in %d accounts", used, f.run.used[""], len(f.run.used))
		}
	})
}
