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
	// coding is the Accept-Encoding of the request, and the coding that the response must have.
	coding string
	// script makes wrk choose among the tenants.
	script bool
	// withApp counts the upstream's CPU time with the server's.
	withApp bool
	// proof is text that the subject's response must hold.
	proof string
}

func (b *bench) rows() []row {
	caddy := func(site string) func(context.Context) (*server, error) {
		return func(ctx context.Context) (*server, error) { return b.caddy(ctx, site) }
	}
	nginx := func(filter string) func(context.Context) (*server, error) {
		return func(ctx context.Context) (*server, error) {
			return b.nginx(ctx, `location / { proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffers 32 4k; `+filter+` }`)
		}
	}
	ard, proxy := "ard {\nfile ten.json\nlink_tag / /fresh /new-head /compressed/*\n}\n", "reverse_proxy "+b.upstream+"\n"
	byDefault := "ard {\nfile ten.json\n}\n"
	const without, link = "Caddy without `ard`", "Link: </.well-known/ard.json>"
	page := func(name, path, proof string) row {
		return row{name: name, againstName: without, subject: caddy(byDefault + proxy), against: caddy(proxy), path: path, proof: proof}
	}
	encoded := func(name, path, coding string) row {
		encode := "encode " + coding + "\n"
		return row{
			name: name, againstName: without, subject: caddy(ard + encode + proxy), against: caddy(encode + proxy),
			path: path, coding: coding, proof: ardTag,
		}
	}
	compressed := func(name, path, coding string, withApp bool) row {
		return row{
			name: name, againstName: without, subject: caddy(ard + proxy), against: caddy(proxy),
			path: "/compressed/" + path, coding: coding, withApp: withApp, proof: ardTag,
		}
	}
	return []row{
		{
			name: "Manifest of ten entries", againstName: "`respond`, same bytes", subject: caddy(byDefault),
			against: func(ctx context.Context) (*server, error) { return b.responder(ctx, byDefault) },
			path:    manifestPath, proof: `"entries"`,
		},
		page("Page with the Link header", "/page.html", link),
		{
			name: "The same Link from Caddy's `header`, with no `ard`", againstName: without,
			subject: caddy("header +Link `</.well-known/ard.json>; rel=\"ard\"`\n" + proxy), against: caddy(proxy), path: "/page.html", proof: link,
		},
		page("Response that is not HTML", "/small.json", "200 OK"),
		page("Page with the tag", "/", ardTag),
		{name: "Page with the tag, head differs each time", againstName: without, subject: caddy(ard + proxy), against: caddy(proxy), path: "/new-head", proof: ardTag},
		encoded("Tag under `encode gzip`", "/", "gzip"),
		encoded("Tag under `encode zstd`", "/", "zstd"),
		encoded("Tag under `encode gzip`, page differs each time", "/fresh", "gzip"),
		encoded("Tag under `encode zstd`, page differs each time", "/fresh", "zstd"),
		compressed("Tag in the app's gzip, with a length and an ETag", "gzip", "gzip", false),
		compressed("Tag in the app's zstd, with neither", "zstd", "zstd", false),
		compressed("Tag in the app's gzip, page differs each time, with the app's CPU", "fresh", "gzip", true),
		{name: "Control: Caddy without `ard`", againstName: "the same", subject: caddy(proxy), against: caddy(proxy), path: "/", proof: "200 OK"},
		{
			name: "nginx with `sub_filter`", againstName: "plain nginx", subject: nginx(`sub_filter '</head>' '` + ardTag + `</head>';`), against: nginx(""),
			path: "/", proof: ardTag,
		},
		{
			name: fmt.Sprintf("Manifests of %s tenants", thousands(float64(b.tenants))), againstName: "one site",
			subject: func(ctx context.Context) (*server, error) { return b.hosting(ctx, b.tenants, nil) },
			against: caddy("ard {\nfile three.json\norigin http://" + tenantHost(0) + "\n}\n"),
			path:    manifestPath, script: true, proof: `"entries"`,
		},
	}
}

// againstOtherBuild gives a row its own subject as the baseline, in the build that -against names.
func (b *bench) againstOtherBuild(r row) row {
	r.againstName = "the other build"
	r.against = func(ctx context.Context) (*server, error) {
		b.program = b.against
		defer func() { b.program = "" }()
		return r.subject(ctx)
	}
	return r
}

// responder starts a Caddy whose respond directive sends what site serves as its manifest.
func (b *bench) responder(ctx context.Context, site string) (*server, error) {
	s, err := b.caddy(ctx, site)
	if err != nil {
		return nil, err
	}
	defer s.stop()
	response, err := s.get(ctx, tenantHost(0), manifestPath)
	if err != nil {
		return nil, err
	}
	_, body, _ := strings.Cut(response, "\r\n\r\n")
	return b.caddy(ctx, "respond `"+body+"`")
}
