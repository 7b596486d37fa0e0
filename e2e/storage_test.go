package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/certmagic"

	"github.com/caddyard/caddy-ard/internal/storageutil/storagetest"
	"github.com/caddyard/caddy-ard/internal/testbed"
)

func init() { caddy.RegisterModule(memoryModule{}) }

// memoryModule is the storage in memoryStorages that has its name.
type memoryModule struct {
	Name string `json:"name"`
}

var memoryStorages sync.Map

func (memoryModule) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "caddy.storage.in_memory", New: func() caddy.Module { return new(memoryModule) }}
}

func (m *memoryModule) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	if d.Next(); !d.AllArgs(&m.Name) {
		return d.ArgErr()
	}
	return nil
}

func (m *memoryModule) CertMagicStorage() (certmagic.Storage, error) {
	storage, _ := memoryStorages.Load(m.Name)
	return storage.(certmagic.Storage), nil
}

func TestTenantsAndSubmissionsOnEachKindOfStorage(t *testing.T) {
	large := func(identifier string) string {
		return documentOf(entryJSON(identifier, `,"padding":"`+strings.Repeat("x", storagetest.MaxValue)+`"`))
	}
	guest := "http://" + testbed.App(t, files(map[string]string{ardPath: large("urn:air:agent.localhost:a")}))
	for _, kind := range storagetest.Kinds {
		t.Run(string(kind), func(t *testing.T) {
			storage := storagetest.New(kind)
			memoryStorages.Store(string(kind), storage)
			cfg := testbed.Config{StorageModule: "in_memory", Storage: string(kind), Site: hosting("storage") + registryDirective("local", openSubmit)}
			c := testbed.Start(t, cfg)
			expect(t, c.Admin.Do("PUT", "/ard/tenants/ann.localhost", large("own")), http.StatusOK)
			equal(t, "the tenants", c.Admin.Get("/ard/tenants").JSON("@ugly"), `["ann.localhost"]`)
			equal(t, "the manifest", c.Manifest("ann.localhost").Names(), "own")
			awaitIndexed(t, c.Client, "", "ann:own")
			expect(t, c.Do("POST", "/submit", fmt.Sprintf(`{"url":%q}`, guest)), http.StatusOK)

			// A registry that has been out of the configuration starts from its records.
			testbed.Must(t, c.Load(testbed.Config{Site: "respond away"}))
			testbed.Must(t, c.Load(cfg))
			awaitIndexed(t, c.Client, "", "agent:a ann:own")

			expect(t, c.Admin.Do("DELETE", "/ard/tenants/ann.localhost", ""), http.StatusNoContent)
			awaitIndexed(t, c.Client, "", "agent:a")
			for key := range storage.Values() {
				if strings.HasPrefix(key, "ard/tenants/") {
					t.Errorf("%s is left", key)
				}
			}
		})
	}
}
