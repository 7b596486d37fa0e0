package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const connections = 32

var wrkSummary = regexp.MustCompile(`(?s)(\d+) requests in .*Requests/sec: +([\d.]+)`)

// rates holds one side's runs.
type rates struct{ perSecond, perCPUSecond []float64 }

// compare prints a row. The two sides take turns to go first.
func (b *bench) compare(ctx context.Context, r row) error {
	var servers [2]*server
	for i, start := range []func(context.Context) (*server, error){r.subject, r.against} {
		s, err := start(ctx)
		if err != nil {
			return err
		}
		defer s.stop()
		servers[i] = s
		response, err := s.get(ctx, tenantHost(0), r.path, r.gzip)
		if err != nil || i == 0 && !strings.Contains(response, r.proof) {
			return fmt.Errorf("the server is not doing the work (%w): %.400s", err, response)
		}
		if err := b.load(ctx, s, r, new(rates)); err != nil { // to warm up
			return err
		}
	}

	var sides [2]rates
	var ratios []float64
	for pair := range b.pairs {
		for _, i := range []int{pair % 2, 1 - pair%2} {
			if err := b.load(ctx, servers[i], r, &sides[i]); err != nil {
				return err
			}
		}
		ratios = append(ratios, sides[0].perCPUSecond[pair]/sides[1].perCPUSecond[pair])
	}
	median := func(values []float64) string { return thousands(quantile(values, 0.5)) }
	fmt.Printf("| %s | %s | %s | %s | %s | %s | **%.2f** | %.2f to %.2f | %s |\n", r.name, r.againstName,
		median(sides[0].perSecond), median(sides[1].perSecond), median(sides[0].perCPUSecond), median(sides[1].perCPUSecond),
		quantile(ratios, 0.5), quantile(ratios, 0.25), quantile(ratios, 0.75), r.target)
	return nil
}

func (b *bench) load(ctx context.Context, s *server, r row, into *rates) error {
	args := []string{"-t1", "-c" + strconv.Itoa(connections), "-d" + strconv.Itoa(b.seconds), "--timeout", "10", "-H", "Host: " + tenantHost(0)}
	if r.gzip {
		args = append(args, "-H", "Accept-Encoding: gzip")
	}
	if r.script {
		args = append(args, "-s", filepath.Join(b.dir, "tenants.lua"))
	}
	before := s.cpuSeconds()
	out, err := exec.CommandContext(ctx, "wrk", append(args, "http://"+s.addr+r.path)...).CombinedOutput()
	used := s.cpuSeconds() - before
	m := wrkSummary.FindSubmatch(out)
	if err != nil || m == nil || strings.Contains(string(out), "Non-2xx") || strings.Contains(string(out), "Socket errors") {
		return fmt.Errorf("wrk failed (%w): %s", err, out)
	}
	requests, _ := strconv.ParseFloat(string(m[1]), 64)
	perSecond, _ := strconv.ParseFloat(string(m[2]), 64)
	into.perSecond, into.perCPUSecond = append(into.perSecond, perSecond), append(into.perCPUSecond, requests/used)
	return nil
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

func thousands(n float64) string { return message.NewPrinter(language.English).Sprintf("%.0f", n) }
