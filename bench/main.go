// Command bench measures what the ard directive costs, and prints the tables of
// docs/performance.md. It needs Linux, wrk and nginx, and uses loopback only.
// Run it from the repository's root, on a machine that is otherwise idle:
//
//	go run ./bench
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"syscall"
)

func main() {
	var b bench
	flag.IntVar(&b.pairs, "pairs", 31, "alternating pairs of runs for each row")
	flag.IntVar(&b.seconds, "seconds", 1, "length of each run")
	flag.IntVar(&b.tenants, "tenants", 100_000, "tenants in the hosting row")
	only := flag.String("only", "", "run only the rows that match this regular expression")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx, *only)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

type bench struct {
	pairs, seconds, tenants int

	dir      string
	upstream string
}

func (b *bench) run(ctx context.Context, only string) error {
	selected, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp("", "caddy-ard-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	upstream, err := b.prepare(ctx)
	if err != nil {
		return err
	}
	defer upstream.stop()

	fmt.Printf("Medians of %d alternating pairs of %d s, %d connections, %d cores, %s.\n\n", b.pairs, b.seconds, connections, runtime.NumCPU(), runtime.Version())
	fmt.Println("| Work | Against | Requests/s | Against's | Per CPU second | Against's | Ratio | Middle half of pairs | Target |")
	fmt.Println("|---|---|--:|--:|--:|--:|--:|--:|--:|")
	for _, r := range b.rows() {
		if selected.MatchString(r.name) {
			if err := b.compare(ctx, r); err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
		}
	}
	if selected.MatchString("tenants") {
		if err := b.scale(ctx); err != nil {
			return err
		}
	}
	if selected.MatchString("strain") {
		if err := b.strain(ctx); err != nil {
			return err
		}
	}
	if selected.MatchString("strain blocks") {
		return b.manyBlocks(ctx)
	}
	return nil
}
