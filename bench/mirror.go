package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"time"

	"github.com/caddyard/caddy-ard/internal/testbed/mcpregistry"
)

// mirror prints the rows for a registry that mirrors 20,000 servers.
func (b *bench) mirror(ctx context.Context) error {
	const servers, added = 20_000, 10
	text, random := newCorpus(), rand.New(rand.NewPCG(4, 4))
	var hub mcpregistry.Registry
	publish := func(i int, ago time.Duration) {
		name := fmt.Sprintf("localhost.owner%d/%s-%d", i/3, text.text(random, 1, 1), i)
		hub.Publish(name, "1.0.0", fmt.Sprintf(`{"$schema":"https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json",`+
			`"name":%q,"title":%q,"description":%q,"version":"1.0.0","repository":{"url":"https://code.localhost/%[1]s","source":"github"},`+
			`"remotes":[{"type":"streamable-http","url":"https://s%[4]d.localhost/mcp"}],`+
			`"packages":[{"registryType":"npm","identifier":"s%[4]d","version":"1.0.0","transport":{"type":"stdio"},`+
			`"environmentVariables":[{"name":"API_KEY","description":%q,"isRequired":true,"isSecret":true}]}]}`,
			name, text.text(random, 2, 3), text.text(random, 8, 14), i, text.text(random, 6, 12)), ago)
	}
	for i := range servers {
		publish(i, 24*time.Hour)
	}
	upstream := httptest.NewServer(&hub)
	defer upstream.Close()

	fmt.Println("\n| Measure | Result |\n|---|---|")
	// measure prints what it takes from began until the registry has n entries.
	measure := func(name string, s *server, n int, began time.Time, cpu float64) error {
		err := s.awaitEntries(ctx, n)
		if err == nil {
			printRow(name, fmt.Sprintf("%.1f s, %.1f s of CPU, and %s records fetched", time.Since(began).Seconds(), s.cpuSeconds()-cpu, thousands(float64(hub.Sent()))))
		}
		return err
	}
	began := time.Now()
	s, err := b.caddy(ctx, "ard_registry {\nid mirror\nmirror "+upstream.URL+"\n}")
	if err != nil {
		return err
	}
	defer s.stop()
	if err := measure(fmt.Sprintf("Mirroring %s MCP servers", thousands(servers)), s, servers, began, 0); err != nil {
		return err
	}
	// The servers' cards are read after they are indexed, which is no part of the next round.
	cpu := 0.0
	if err := await(ctx, func() bool {
		time.Sleep(time.Second)
		before := cpu
		cpu = s.cpuSeconds()
		return cpu-before < 0.05
	}); err != nil {
		return err
	}
	for i := range added {
		publish(servers+i, 0)
	}
	began = time.Now()
	if _, err := post(ctx, "http://"+s.admin+"/ard/registry/sources/127.0.0.1?changes", ""); err != nil {
		return err
	}
	if err := measure(fmt.Sprintf("A second round, with %d new servers, and its report", added), s, servers+added, began, cpu); err != nil {
		return err
	}
	s.stop()
	began = time.Now()
	restarted, err := b.restart(ctx, s)
	if err != nil {
		return err
	}
	defer restarted.stop()
	return measure("A restart with that mirror", restarted, servers+added, began, 0)
}
