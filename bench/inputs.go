package main

import (
	"context"
	"errors"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/caddyard/caddy-ard/internal/testbed/codec"
)

const (
	manifestPath = "/.well-known/ard.json"
	pageSize     = 64 << 10

	pageHead = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Opticks, the first book</title>
<meta name="description" content="A treatise of the reflections, refractions, inflections and colours of light.">
<meta property="og:title" content="Opticks">
<meta property="og:type" content="article">
<link rel="canonical" href="https://books.example/opticks/1">
<link rel="icon" href="/favicon.svg" type="image/svg+xml">
<link rel="stylesheet" href="/assets/site.3f9a1c.css">
<script>document.documentElement.classList.add("js")</script>
<script src="/assets/site.77b02e.js" defer></script>
</head>
<body data-request="STAMP">
`
)

func (b *bench) write(name, content string) error {
	path := filepath.Join(b.dir, name)
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(content), 0o600))
}

// prepare builds Caddy, writes the inputs and starts the upstream.
func (b *bench) prepare(ctx context.Context) (*server, error) {
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", filepath.Join(b.dir, "caddy"), "./cmd/caddy").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building caddy from the repository's root: %w: %s", err, out)
	}
	page, err := prosePage(ctx)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(
		b.write("www/page.html", page), b.write("www/page.html.gz", codec.Encoded("gzip", page)), b.write("www/page.html.zst", codec.Encoded("zstd", page)),
		b.write("www/small.json", document(3)), b.write("ten.json", document(10)), b.write("three.json", document(3)),
	); err != nil {
		return nil, err
	}
	upstream, err := b.nginx(ctx, `root www; types { text/html html; application/json json; }
		location = / { try_files /page.html =404; }
		location = /compressed/gzip { try_files /page.html.gz =404; default_type text/html; add_header Content-Encoding gzip; }
		location = /compressed/zstd { try_files /page.html.zst =404; default_type text/html; add_header Content-Encoding zstd; sub_filter NO-LENGTH ""; }
		location = /compressed/fresh { try_files /page.html =404; sub_filter STAMP $request_id; gzip on; gzip_proxied any; gzip_comp_level 6; }
		location = /new-head { try_files /page.html =404; sub_filter 'the first book' $request_id; }
		location = /fresh { try_files /page.html =404; sub_filter STAMP $request_id; }`)
	if err == nil {
		b.upstream, b.app = upstream.addr, upstream
	}
	return upstream, err
}

// prosePage makes a page of Isaac Newton's Opticks, which comes with Go.
func prosePage(ctx context.Context) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return "", err
	}
	book, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "src", "testdata", "Isaac.Newton-Opticks.txt"))
	if err != nil {
		return "", err
	}
	const end = "</p>\n</body>\n</html>\n"
	page := pageHead + "<p>" + strings.ReplaceAll(html.EscapeString(string(book[pageSize:3*pageSize])), "\n\n", "</p>\n<p>")
	return page[:pageSize-len(end)] + end, nil
}

// document returns a manifest whose entries are of a usual size: about 340 bytes as served.
func document(entries int) string {
	subjects := strings.Fields("orders returns invoices products reviews stores deliveries vouchers repairs rentals")
	var items []string
	for _, subject := range subjects[:entries] {
		items = append(items, fmt.Sprintf(`  {
    "identifier": "%s",
    "displayName": "Shop %[1]s",
    "type": "application/mcp-server-card+json",
    "url": "/%[1]s/server-card",
    "description": "Looks up and changes a customer's %[1]s.",
    "representativeQueries": ["show my latest %[1]s", "find %[1]s from last March"]
  }`, subject))
	}
	return "{\"entries\": [\n" + strings.Join(items, ",\n") + "\n]}\n"
}
