package site

import (
	"net/http"
	"net/url"
	"slices"

	"go.uber.org/zap"

	"github.com/caddyard/caddy-ard/internal/discover"
	"github.com/caddyard/caddy-ard/internal/source"
)

func (b *Block) newAppRefresher() *source.Refresher[struct{}] {
	return &source.Refresher[struct{}]{
		// A reload may have put a guard in front of a document.
		Policy: source.Policy{Refresh: b.cfg.refresh(appRefresh), Search: b.cfg.refresh(appSearch), ExpiresOnReload: true},
		Parse: func(_ string, body []byte) (struct{}, error) {
			_, err := discover.DecodeDocuments(body)
			return struct{}{}, err
		},
		Context: b.env.ctx, Epoch: b.env.epoch, Budget: b.env.apps,
		// What the app shows on one listener says nothing of another, such as an internal one.
		Store: b.store("app " + b.env.Listeners),
	}
}

func (b *Block) appJob(s *site, origin Origin, r *http.Request) source.Job[struct{}] {
	client := b.env.Client(r)
	client.Host, client.Abandoned = s.host, &b.abandoned
	client.IsPublic = func(u *url.URL) bool {
		// The request's port may be one that the client made up.
		other, _ := NewOrigin(u.Scheme == "https", u.Host)
		return other.Host == origin.Host && other.HTTPS == origin.HTTPS && other.Port == b.cfg.Identity.Origin.Port
	}
	client.OnResponse = func(r *http.Request, status int, err error) {
		b.env.Log.Debug("asked the app", zap.String("host", s.host), zap.String("method", r.Method),
			zap.String("uri", r.URL.RequestURI()), zap.Int("status", status), zap.Error(err))
	}

	job := newJob[struct{}](b, s)
	job.Known = b.tenants != nil
	job.Source = &discover.Scanner{Plan: b.cfg.Plan, Client: client, OnRead: b.env.counter("app")}
	job.OnChange = func(before, after source.Status[struct{}]) {
		was, is := discover.Reports(before.Version), discover.Reports(after.Version)
		b.log.scan(s.host, b.cfg.Plan, was, is)
		// An entry whose from path has no document has a finding with the reason.
		fromChanged := slices.ContainsFunc(b.cfg.Plan.From, func(path string) bool {
			return reportOf(is, path).Kind == "" && reportOf(was, path) != reportOf(is, path)
		})
		if before.Copy != after.Copy || fromChanged {
			b.documentsChanged(s, origin)
		}
		b.updateCache(s)
	}
	return job
}

func reportOf(reports []discover.Report, path string) discover.Report {
	if i := slices.IndexFunc(reports, func(r discover.Report) bool { return r.Path == path }); i >= 0 {
		return reports[i]
	}
	return discover.Report{Path: path}
}
