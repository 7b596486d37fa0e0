package site

import (
	"net/http"
	"net/url"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/publish/discover"
	"github.com/caddyard/caddy-ard/internal/publish/source"
	"github.com/caddyard/caddy-ard/internal/routes"
	"github.com/caddyard/caddy-ard/internal/web"
)

func (b *Block) newAppRefresher() *source.Refresher[struct{}] {
	return &source.Refresher[struct{}]{
		// A reload may have put authentication in front of a document.
		Policy: source.Policy{Refresh: b.cfg.refreshOr(appRefresh), ExpiresOnReload: true},
		Parse: func(_ string, body []byte) (struct{}, error) {
			_, err := discover.DecodeDocuments(body)
			return struct{}{}, err
		},
		Context: b.env.ctx, Epoch: b.env.epoch, Limiter: b.env.apps,
		// An internal listener may show documents that a public one does not.
		Store: b.appStore(""),
	}
}

// appStore returns the store for what is read through a listener. A private twin has none.
func (b *Block) appStore(listener string) *source.Store {
	switch {
	case b.env.reader != nil:
		return nil
	case listener != "":
		listener = " on " + listener
	}
	return b.store("app " + b.env.Listeners + listener)
}

// appJob returns a job that scans a host's app, through the listener that r came in on. If
// the documents change, the job builds the manifest for origin.
func (b *Block) appJob(host string, s *site, origin web.Origin, r *http.Request) source.Job[struct{}] {
	client := discover.Client{AnonymousClient: b.env.Client(r)}
	client.Host, client.As, client.Abandoned = host, b.env.reader, &b.abandoned
	client.Excludes = b.env.Exclude.Path
	// The port comes from the origin option, since a client may have made up the request's.
	public := origin
	public.Port = b.cfg.Identity.Origin.Port
	if b.cfg.Identity.Origin.Host != "" {
		// The host name stays that of the request, which selects the site block.
		client.Public, _ = url.Parse(web.Origin{Host: host, Port: public.Port, HTTPS: public.HTTPS}.String())
	}
	client.IsPublicOrigin = func(u *url.URL) bool {
		other, _ := web.NewOrigin(u.Scheme == "https", u.Host)
		return other == public || other == web.Origin{Host: host, Port: public.Port, HTTPS: public.HTTPS}
	}
	client.OnResponse = func(r *http.Request, status int, err error) {
		b.env.Log.Debug("asked the app", zap.String("host", host), zap.String("method", r.Method),
			zap.String("uri", r.URL.RequestURI()), zap.Int("status", status), zap.Error(err))
	}

	plan := b.cfg.Plan
	if s.tenant.Status().Copy.Value.noDiscover {
		plan = discover.Plan{From: plan.From, Exclude: plan.Exclude}
	}
	job := newJob[struct{}](b, host, s)
	job.Known = b.tenants != nil
	job.Source = &discover.Scanner{
		Refresh: b.cfg.refreshOr(appRefresh), Search: b.cfg.refreshOr(appSearch),
		Plan: plan, Client: client, OnRead: b.env.counter(kindApp),
		Prefixes: sync.OnceValue(func() []routes.Prefix { return b.env.Prefixes(host) }),
	}
	job.OnChange = func(before, after source.Status[struct{}]) {
		old, current := discover.Summarize(before.Progress), discover.Summarize(after.Progress)
		b.log.scan(host, plan, reportsToLog(old), reportsToLog(current))
		if before.Copy.Sum() != after.Copy.Sum() || !slices.Equal(b.problemReports(old), b.problemReports(current)) {
			b.rebuild(host, s, origin)
		}
		b.updateCache(host, s)
	}
	return job
}

// reportsToLog leaves out the paths that had no document while others have yet to be tried,
// so that the log does not say too early that nothing was discovered.
func reportsToLog(scan discover.Summary) []discover.Report {
	return slices.DeleteFunc(slices.Clone(scan.Reports), func(r discover.Report) bool { return scan.Unfinished && r.Outcome == source.Absent })
}
