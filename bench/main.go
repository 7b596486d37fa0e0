// Command bench measures what the ard and ard_registry directives cost, and prints
// the tables of docs/performance.md. It needs Linux, wrk and nginx, and uses
// loopback only. Run it from the repository's root, on an otherwise idle machine:
//
//	go run ./bench
//
// The registry's rows are "registry quality", "registry search", "registry bleve"
// and "registry tenfold". The first takes the folder with plugin_des.json and
// all_clean_data.csv from github.com/HowieHwong/MetaTool, and the last needs 6 GB:
//
//	go run ./bench -only registry -toole <folder>
//
// The rows for embeddings are "meaning speed" and "meaning quality". The second needs
// a server with a real model:
//
//	go run ./bench -only meaning -toole <folder> -embeddings 'http://127.0.0.1:8080/v1 minilm'
//
// The row "tools quality" takes the folders with the data of github.com/smart-mcp-proxy/mcpproxy-go
// and github.com/icip-cas/LiveMCPBench, and also -embeddings. "tools speed" has a million tools,
// and "tools embedded" goes on to search them by meaning:
//
//	go run ./bench -only '^tools' -mcpproxy <folder> -livemcpbench <folder>
//
// The rows "opensearch quality" and "opensearch cluster" need OpenSearch, which
// ".ci/run opensearch" installs. The second needs 8 GB:
//
//	go run ./bench -only opensearch -toole <folder> -opensearch .ci/tools/opensearch
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"syscall"
)

func main() {
	var b bench
	flag.IntVar(&b.pairs, "pairs", 11, "pairs of runs for each row")
	flag.IntVar(&b.seconds, "seconds", 1, "length of each run")
	flag.IntVar(&b.tenants, "tenants", 100_000, "tenants in the hosting row")
	flag.IntVar(&b.sources, "sources", 10_000, "sources in the registry's rows, with ten entries each")
	flag.StringVar(&b.toolE, "toole", "", "folder with the ToolE data, for the registry's quality rows")
	flag.StringVar(&b.mcpProxy, "mcpproxy", "", "folder with mcpproxy's corpus_v1.tools.json and retrieval_golden_v1.json, for the row \"tools quality\"")
	flag.StringVar(&b.liveMCPBench, "livemcpbench", "", "folder with LiveMCPBench's tools.json and all_annotations.json, for the row \"tools quality\"")
	flag.StringVar(&b.embeddings, "embeddings", "", "base URL and model of an embeddings server, as in the directive, for the rows \"meaning quality\" and \"tools quality\"")
	flag.StringVar(&b.openSearch, "opensearch", "", "conda environment with OpenSearch, such as .ci/tools/opensearch, for the rows \"opensearch quality\" and \"opensearch cluster\"")
	flag.IntVar(&b.clusterEntries, "cluster-entries", 1_000_000, "entries in the row \"opensearch cluster\", with 100 in each source")
	flag.StringVar(&b.against, "against", "", "absolute path of another build of Caddy, which becomes the baseline of the throughput rows")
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

const ratesHeader = "| Work | Baseline | Requests/s | Baseline's requests/s | Per CPU second | Baseline per CPU second | Ratio | Middle half of pairs |\n|---|---|--:|--:|--:|--:|--:|--:|"

type bench struct {
	pairs, seconds, tenants, sources int
	toolE, embeddings                string
	mcpProxy, liveMCPBench           string
	openSearch, against              string
	clusterEntries                   int

	dir      string
	upstream string
	app      *server // the nginx at upstream
	// env is added to the environment of the next Caddy.
	env []string
	// program, if set, is run as the next Caddy.
	program string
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

	rows := slices.DeleteFunc(b.rows(), func(r row) bool { return !selected.MatchString(r.name) })
	if len(rows) > 0 {
		fmt.Printf("Medians of %d pairs of %d s, in turns of %s, %d connections, %d cores, %s.\n\n", b.pairs, b.seconds, turn, connections, runtime.NumCPU(), runtime.Version())
		fmt.Println(ratesHeader)
	}
	for _, r := range rows {
		if b.against != "" {
			r = b.againstOtherBuild(r)
		}
		if err := b.compare(ctx, r); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	if selected.MatchString("stalled") {
		if err := b.stalled(ctx); err != nil {
			return err
		}
	}
	if selected.MatchString("tenants") {
		if err := b.scale(ctx); err != nil {
			return err
		}
	}
	if selected.MatchString("million") {
		if err := b.million(ctx); err != nil {
			return err
		}
	}
	if selected.MatchString("strain") {
		if err := b.strain(ctx); err != nil {
			return err
		}
	}
	if selected.MatchString("strain blocks") {
		if err := b.manyBlocks(ctx); err != nil {
			return err
		}
	}
	if selected.MatchString("strain limits") {
		if err := b.limits(ctx); err != nil {
			return err
		}
	}
	if selected.MatchString("hostile") {
		if err := b.hostile(ctx); err != nil {
			return err
		}
	}
	if selected.MatchString("mirror") {
		if err := b.mirror(ctx); err != nil {
			return err
		}
	}
	if err := b.meaning(ctx, selected); err != nil {
		return err
	}
	if err := b.tools(ctx, selected); err != nil {
		return err
	}
	if err := b.openSearchRows(ctx, selected); err != nil {
		return err
	}
	return b.registry(ctx, selected)
}
