//go:build outside

package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/caddyard/caddy-ard/internal/cli/audit"
	"github.com/caddyard/caddy-ard/internal/testbed"
	"github.com/caddyard/caddy-ard/manifest"
)

type verdict struct{ Errors, Warnings []string }

func output(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, stderr.String())
	}
	return out
}

// judge passes manifests to the outside validator.
func judge(t *testing.T, manifests ...string) (verdicts []verdict) {
	t.Helper()
	input, err := json.Marshal(manifests)
	testbed.Must(t, err)
	cmd := exec.CommandContext(t.Context(), "node", "judge/validate.mjs")
	cmd.Stdin = bytes.NewReader(input)
	testbed.Must(t, json.Unmarshal(output(t, cmd), &verdicts))
	if len(verdicts) != len(manifests) {
		t.Fatalf("%d verdicts on %d manifests", len(verdicts), len(manifests))
	}
	return verdicts
}

func TestTheExamplesHaveNoErrorAndNoWarning(t *testing.T) {
	sites, hosting := testbed.Example(t, "../..", "example/Caddyfile"), testbed.Example(t, "../..", "example/hosting/Caddyfile")
	for i, v := range judge(t, sites["8480"].Get(manifest.Path).Body, sites["8481"].Get(manifest.Path).Body, hosting["8490"].Manifest("library.localhost").Body) {
		if len(v.Errors)+len(v.Warnings) > 0 {
			t.Errorf("example %d: %+v", i, v)
		}
	}
}

func generated() []string {
	random := rand.New(rand.NewPCG(91, 2026))
	documents := make([]string, 6000)
	for i := range documents {
		documents[i] = generate(random)
	}
	return documents
}

func TestWhateverIsAcceptedIsServedValid(t *testing.T) {
	dir := t.TempDir()
	c := testbed.Site(t, "ard {\ntenant file %s/{host}.json\n}\nrespond 404", dir)
	var sources, served []string
	for i, document := range generated() {
		host := fmt.Sprintf("t%d.example", i)
		testbed.WriteFile(t, dir, host+".json", strings.NewReplacer("shop.example", host, "Shop.Example", strings.ToUpper(host)).Replace(document))
		if got := c.Manifest(host); got.Status == http.StatusOK {
			sources, served = append(sources, document), append(served, got.Body)
		}
		// The operator's sources accept a little more, such as other domains.
		if parsed, _ := manifest.Parse("", []byte(document)); parsed != nil {
			site := manifest.Site{Origin: "https://other.example", Publisher: "other.example"}
			if valid, _ := parsed.Complete(site).Check(site, manifest.Operator); len(valid.Entries) > 0 {
				sources, served = append(sources, document), append(served, string(valid.Encode("other")))
			}
		}
	}
	if t.Logf("%d manifests served", len(served)); len(served) < 1000 {
		t.Error("too few documents were accepted to tell")
	}
	for i, v := range judge(t, served...) {
		if len(v.Errors) > 0 {
			t.Errorf("%s\nwas served as\n%s%q", sources[i], served[i], v.Errors)
		}
	}
}

// oneMock leads every host to the same mock.
type oneMock string

func (oneMock) Lookup(context.Context, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

func (m oneMock) Dial(ctx context.Context, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", string(m))
}

func TestWhatTheValidatorFailsFailsAsALiveSite(t *testing.T) {
	var current atomic.Value
	network := oneMock(testbed.App(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, current.Load().(string))
	}))
	documents, failed := generated(), 0
	for i, v := range judge(t, documents...) {
		if len(v.Errors) == 0 {
			continue
		}
		failed++
		current.Store(documents[i])
		report, err := audit.Site(t.Context(), &url.URL{Scheme: "http", Host: "shop.example"}, audit.Options{Network: network})
		testbed.Must(t, err)
		// The mock has none of the entries' documents, which must not be what fails it.
		if !slices.ContainsFunc(report.Findings.Only(manifest.Error), func(f manifest.Finding) bool { return f.Code != "dead-url" && f.Code != "type-mismatch" }) {
			t.Errorf("%s\npasses, but the validator says %q", documents[i], v.Errors)
		}
	}
	if t.Logf("the validator fails %d of %d", failed, len(documents)); failed < 1000 {
		t.Error("too few documents failed to tell")
	}
}
