//go:build outside

package apps

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// callOperation gets a path of an API as a client does that has only the entry.
func (s site) callOperation(entry gjson.Result, path string) int {
	s.t.Helper()
	document := s.fetch(entry.Get("url").Str)
	if document.Status != http.StatusOK {
		s.t.Fatalf("the entry's url gives status %d", document.Status)
	}
	base := document.JSON("servers.0.url") + document.JSON("basePath")
	return s.fetch(s.origin() + strings.TrimPrefix(base, s.origin()) + path).Status
}

const billingWords = `
	"identifier": "urn:air:shop.example:openapi",
	"displayName": "Billing",
	"description": "Invoices and refunds for the shop.",
	"type": "application/openapi+json",
	"version": "2.1.0",
	"representativeQueries": ["List the unpaid invoices of a customer.", "Refund a payment in full or in part.", "Send a new invoice to a customer."]`

func TestFastAPIAtTheRoot(t *testing.T) {
	s := newSite(t, "reverse_proxy "+startPython(t, "billing"))
	entry := s.entry(`{"url": "$ORIGIN/openapi.json",` + billingWords + `}`)
	if status := s.callOperation(entry, "/invoices"); status != http.StatusOK {
		t.Errorf("got status %d", status)
	}
	s.warns()
	s.passesCheck()
}

func TestFastAPIUnderAStrippedPrefix(t *testing.T) {
	const want = `{"url": "$ORIGIN/billing/openapi.json",` + billingWords + `}`
	routes := func(upstream string) string {
		return "handle_path /billing/* {\nreverse_proxy " + upstream + "\n}\nrespond 404"
	}
	t.Run("unaware of it", func(t *testing.T) {
		s := newSite(t, routes(startPython(t, "billing")))
		if status := s.callOperation(s.entry(want), "/invoices"); status != http.StatusNotFound {
			t.Errorf("got status %d", status)
		}
		if fix := s.finding("missing-prefix").Get("fix").Str; !strings.Contains(fix, `root_path="/billing"`) {
			t.Errorf("the fix is %q", fix)
		}
		s.warns("missing-prefix")
		s.passesCheck("missing-prefix")
	})
	t.Run("mended as the finding says", func(t *testing.T) {
		s := newSite(t, routes(startPython(t, "billing", "BILLING_ROOT_PATH=/billing")))
		if status := s.callOperation(s.entry(want), "/invoices"); status != http.StatusOK {
			t.Errorf("got status %d", status)
		}
		s.warns()
		s.passesCheck()
	})
}

func TestDjangoNinja(t *testing.T) {
	s := newSite(t, "reverse_proxy "+startPython(t, "parcels"))
	entry := s.entry(`{
		"identifier": "urn:air:shop.example:openapi",
		"displayName": "shop.example API",
		"url": "$ORIGIN/api/openapi.json",
		"capabilities": ["parcels_get_parcel", "parcels_create_pickup"],
		"representativeQueries": ["Track a parcel by its number.", "Book a courier to collect a parcel."]
	}`)
	if status := s.callOperation(entry, "/api/parcels/7"); status != http.StatusOK {
		t.Errorf("got status %d", status)
	}
	s.warns()
	s.passesCheck()
}

func TestAnAppThatAdmitsOnlyPrivateAddresses(t *testing.T) {
	s := newSite(t, "reverse_proxy "+startPython(t, "intranet"))
	if got := s.fetch(s.origin() + "/openapi.json"); got.Status != http.StatusOK {
		t.Errorf("an insider gets status %d", got.Status)
	}
	if got := s.fetch(s.origin() + "/.well-known/ard.json"); got.Status != http.StatusNotFound {
		t.Errorf("the manifest has status %d: %s", got.Status, got.Body)
	}
	if status := s.Admin.Get("/ard/sites/" + host).JSON(`sources.0.paths.#(path=="/openapi.json").status`); status != "403" {
		t.Errorf("discover got status %q", status)
	}
}
