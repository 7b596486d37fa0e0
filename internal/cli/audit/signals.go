package audit

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/internal/web/robots"
	"github.com/caddyard/caddy-ard/manifest"
)

// signalTarget is the reference that a signal points at, and the URL that it is relative
// to.
type signalTarget struct {
	base *url.URL
	ref  string
}

// checkSignals checks the Link header, the link tag and the Agentmap line. It returns the
// manifests that they point at.
func (c *siteCheck) checkSignals(ctx context.Context) (signalled []fetchResult) {
	tag, hasLinkedData := c.linkTagTarget()
	for _, signal := range []struct {
		name, what, how string
		target          *signalTarget
	}{
		{"link-header", "Link header on /", `send Link: <` + manifest.Path + `>; rel="ard"`, c.linkHeaderTarget()},
		{"link-tag", "link tag on /", `put <link rel="ard" href="` + manifest.Path + `"> in the page's head`, tag},
		{"agentmap", "Agentmap line in robots.txt", "add Agentmap: and the manifest's full URL", c.agentmapTarget()},
	} {
		c.Signals = append(c.Signals, Signal{signal.name, signal.target != nil})
		if signal.target == nil {
			c.add(manifest.Note, codeNoSignal, manifest.Place{}, "there is no "+signal.what+", which is optional", signal.how)
		} else if result, why := c.fetchSignalTarget(ctx, *signal.target); why == "" {
			signalled = append(signalled, result)
		} else {
			c.add(manifest.Error, codeDeadSignal, manifest.Place{}, fmt.Sprintf("the %s points at %.300q, which has no manifest (%s)", signal.what, signal.target.ref, why),
				"point it at the manifest, or remove it: consumers try it first")
		}
	}
	c.Signals = append(c.Signals, Signal{"json-ld", hasLinkedData})
	return signalled
}

func (c *siteCheck) linkHeaderTarget() *signalTarget {
	for _, h := range c.home.responses() {
		if targets := web.Links(h.header["Link"], manifest.Rel); len(targets) > 0 {
			return &signalTarget{h.url, targets[0]}
		}
	}
	return nil
}

func (c *siteCheck) agentmapTarget() *signalTarget {
	if targets := robots.Agentmaps(c.robots.body); len(targets) > 0 && c.robots.status == http.StatusOK {
		return &signalTarget{c.robots.url, targets[0]}
	}
	return nil
}

func (c *siteCheck) linkTagTarget() (tag *signalTarget, hasLinkedData bool) {
	if !c.home.isPage() {
		return nil, false
	}
	page := web.ReadPage(c.home.body, c.home.url)
	if links := slices.Concat(page.Links, page.BodyLinks); len(links) > 0 {
		tag = &signalTarget{page.Base, links[0]}
	}
	return tag, len(page.LinkedData) > 0
}

// fetchSignalTarget fetches what a signal points at. If that is not a manifest, why gives
// the reason.
func (c *siteCheck) fetchSignalTarget(ctx context.Context, p signalTarget) (result fetchResult, why string) {
	target, err := p.base.Parse(p.ref)
	if err != nil {
		return result, "not a URL"
	}
	// The main manifest is already fetched, and its errors have their own findings.
	if web.DisplayURL(target) == c.Target {
		if c.primary.isPage() {
			return result, "a web page"
		}
		return c.primary, c.primary.failure()
	}
	result = c.fetchManifest(ctx, target)
	why = result.failure()
	if why == "" && !gjson.GetBytes(jsondoc.ToUTF8(result.body), "entries").IsArray() {
		why = "some other document"
	}
	return result, why
}
