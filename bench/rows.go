package main

import (
	"context"
	"fmt"
	"strings"
)

const ardTag = `<link rel="ard" href="/.well-known/ard.json">`

// row compares two servers on one request.
type row struct {
	name, againstName string
	subject, against  func(context.Context) (*server, error)
	path              string
	gzip              bool
	// script makes wrk choose among the tenants.
	script bool
	// proof is text that the subject's response must hold.
	proof  string
	target string
}

func (b *bench) rows() []row {
	caddy := func(global, site string) func(context.Context) (*server, error) {
		return func(ctx context.Context) (*server, error) { return b.caddy(ctx, global, site) }
	}
	nginx := func(filter string) func(context.Context) (*server, error) {
		return func(ctx context.Context) (*server, error) {
			return b.nginx(ctx, `location / { proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffers 32 4k; `+filter+` }`)
		}
	}
	ard, proxy := "ard {\nfile ten.json\nlink_tag / /fresh\n}\n", "reverse_proxy "+b.upstream+"\n"
	byDefault := "ard {\nfile ten.json\n}\n"
	const without, encode, outside, link = "Caddy without `ard`", "encode gzip\n", "order encode before ard", "Link: </.well-known/ard.json>"
	page := func(name, path, proof, target string) row {
		return row{name: name, againstName: without, subject: caddy("", byDefault+proxy), against: caddy("", proxy), path: path, proof: proof, target: target}
	}
	zipped := func(name, global, path, target string) row {
		return row{
			name: name, againstName: "the same, with `encode gzip`", subject: caddy(global, ard+encode+proxy), against: caddy("", encode+proxy),
			path: path, gzip: true, proof: ardTag, target: target,
		}
	}
	return []row{
		{
			name: "Manifest of ten entries", againstName: "`respond`, same bytes", subject: caddy("", byDefault),
			against: func(ctx context.Context) (*server, error) { return b.responder(ctx, byDefault) },
			path:    manifestPath, proof: `"entries"`, target: "0.95",
		},
		page("Page with the Link header", "/page.html", link, "0.97"),
		page("Response that is not HTML", "/small.json", "200 OK", "0.97"),
		page("Page with the tag", "/", ardTag, "0.93"),
		zipped("Tag, gzip, `order encode before ard`", outside, "/", "0.93"),
		zipped("The same, page differs each time", outside, "/fresh", "0.93"),
		zipped("Tag, gzip, no `order` line", "", "/", "0.55"),
		zipped("The same, page differs each time", "", "/fresh", "0.55"),
		{
			name: "nginx with `sub_filter`", againstName: "plain nginx", subject: nginx(`sub_filter '</head>' '` + ardTag + `</head>';`), against: nginx(""),
			path: "/", proof: ardTag,
		},
		{
			name: fmt.Sprintf("Manifests of %s tenants", thousands(float64(b.tenants))), againstName: "one site",
			subject: func(ctx context.Context) (*server, error) { return b.hosting(ctx, b.tenants, nil) },
			against: caddy("", "ard {\nfile three.json\norigin http://"+tenantHost(0)+"\n}\n"),
			path:    manifestPath, script: true, proof: `"entries"`, target: "0.85",
		},
	}
}

// responder starts a Caddy whose respond directive sends what site serves as its manifest.
func (b *bench) responder(ctx context.Context, site string) (*server, error) {
	s, err := b.caddy(ctx, "", site)
	if err != nil {
		return nil, err
	}
	defer s.stop()
	response, err := s.get(ctx, tenantHost(0), manifestPath, false)
	if err != nil {
		return nil, err
	}
	_, body, _ := strings.Cut(response, "\r\n\r\n")
	return b.caddy(ctx, "", "respond `"+body+"`")
}
