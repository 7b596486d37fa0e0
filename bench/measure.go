package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const (
	connections = 32
	// turn is how long one server is loaded before the other is. A shared machine's
	// speed changes from second to second, and short turns give both the same conditions.
	turn = 50 * time.Millisecond
)

var wrkRequests = regexp.MustCompile(`(\d+) requests in `)

// rate is what one server did in one run.
type rate struct{ perSecond, perCPUSecond float64 }

// compare measures a row and prints it.
func (b *bench) compare(ctx context.Context, r row) error {
	var servers [2]*server
	for i, start := range []func(context.Context) (*server, error){r.subject, r.against} {
		s, err := start(ctx)
		if err != nil {
			return err
		}
		defer s.stop()
		servers[i] = s
		response, err := s.getEncoded(ctx, tenantHost(0), r.path, r.coding)
		if err != nil || i == 0 && !strings.Contains(response, r.proof) {
			return fmt.Errorf("the server is not doing the work (%w): %.400s", err, response)
		}
	}
	if _, err := b.loadInTurns(ctx, servers, r, 0); err != nil { // to warm up
		return err
	}

	var perSecond, perCPUSecond [2][]float64
	var ratios []float64
	for pair := range b.pairs {
		rates, err := b.loadInTurns(ctx, servers, r, pair%2)
		if err != nil {
			return err
		}
		for i, rate := range rates {
			perSecond[i] = append(perSecond[i], rate.perSecond)
			perCPUSecond[i] = append(perCPUSecond[i], rate.perCPUSecond)
		}
		ratios = append(ratios, rates[0].perCPUSecond/rates[1].perCPUSecond)
	}
	median := func(values []float64) string { return thousands(quantile(values, 0.5)) }
	fmt.Printf("| %s | %s | %s | %s | %s | %s | **%.2f** | %.2f to %.2f |\n", r.name, r.againstName,
		median(perSecond[0]), median(perSecond[1]), median(perCPUSecond[0]), median(perCPUSecond[1]),
		quantile(ratios, 0.5), quantile(ratios, 0.25), quantile(ratios, 0.75))
	return nil
}

// loadInTurns starts a wrk for each server, and lets only one of them run at a time
// until both have finished. The server with the index first has the first turn.
func (b *bench) loadInTurns(ctx context.Context, servers [2]*server, r row, first int) (rates [2]rate, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var loads [2]*load
	for i, s := range servers {
		if loads[i], err = b.startLoad(ctx, s, r); err != nil {
			return rates, err
		}
	}
	for i := first; !loads[0].finished || !loads[1].finished; i = 1 - i {
		loads[i].runOneTurn()
	}
	for i, l := range loads {
		if rates[i], err = l.rate(); err != nil {
			return rates, err
		}
	}
	return rates, nil
}

// load is a wrk process that is stopped between its turns.
type load struct {
	server    *server
	cpuBefore float64
	cmd       *exec.Cmd
	output    strings.Builder
	exited    chan error

	// app, if set, has used appSeconds of CPU during this load's turns.
	app        *server
	appSeconds float64

	ran      time.Duration
	finished bool
	err      error
}

func (b *bench) startLoad(ctx context.Context, s *server, r row) (*load, error) {
	// wrk's clock also runs while it is stopped, which is half of the time.
	args := []string{"-t1", "-c" + strconv.Itoa(connections), "-d" + strconv.Itoa(2*b.seconds), "--timeout", "10", "-H", "Host: " + tenantHost(0)}
	if r.coding != "" {
		args = append(args, "-H", "Accept-Encoding: "+r.coding)
	}
	if r.script {
		args = append(args, "-s", filepath.Join(b.dir, "tenants.lua"))
	}
	l := &load{server: s, cpuBefore: s.cpuSeconds(), exited: make(chan error, 1)}
	if r.withApp {
		l.app = b.app
	}
	l.cmd = exec.CommandContext(ctx, "wrk", append(args, "http://"+s.addr+r.path)...)
	l.cmd.Stdout, l.cmd.Stderr = &l.output, &l.output
	if err := l.cmd.Start(); err != nil {
		return nil, err
	}
	go func() { l.exited <- l.cmd.Wait() }()
	return l, l.cmd.Process.Signal(syscall.SIGSTOP)
}

// runOneTurn lets wrk run for one turn. The signals fail only if it has exited.
func (l *load) runOneTurn() {
	if l.finished {
		return
	}
	if l.app != nil {
		before := l.app.cpuSeconds()
		defer func() {
			// The requests that are under way belong to this turn.
			for last := -1.0; l.app.cpuSeconds() != last; time.Sleep(10 * time.Millisecond) {
				last = l.app.cpuSeconds()
			}
			l.appSeconds += l.app.cpuSeconds() - before
		}()
	}
	began := time.Now()
	_ = l.cmd.Process.Signal(syscall.SIGCONT)
	select {
	case l.err = <-l.exited:
		l.finished = true
	case <-time.After(turn):
		_ = l.cmd.Process.Signal(syscall.SIGSTOP)
	}
	l.ran += time.Since(began)
}

func (l *load) rate() (rate, error) {
	output := l.output.String()
	m := wrkRequests.FindStringSubmatch(output)
	if l.err != nil || m == nil || strings.Contains(output, "Non-2xx") || strings.Contains(output, "Socket errors") {
		return rate{}, errors.Join(fmt.Errorf("wrk failed: %s", output), l.err)
	}
	requests, err := strconv.ParseFloat(m[1], 64)
	return rate{requests / l.ran.Seconds(), requests / (l.server.cpuSeconds() - l.cpuBefore + l.appSeconds)}, err
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

func thousands(n float64) string { return message.NewPrinter(language.English).Sprintf("%.0f", n) }
