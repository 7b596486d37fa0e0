package tenant

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddyard/caddy-ard/internal/directive"
	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
)

func init() { caddy.RegisterModule(HTTP{}) }

var headerRules = directive.HeaderRules{MayBeEmpty: true, MayHaveHost: true}

// HTTP asks a control plane for each site's document. A 200 is the document, and
// a 404 or 410 means that there is none. Redirects are not followed.
type HTTP struct {
	// The URL of a site's document, with `{host}` in its path or query.
	URL string `json:"url,omitempty"`

	// Headers to send, such as Authorization. Values may contain `{env.*}` and `{host}`.
	Headers http.Header `json:"headers,omitempty"`

	url      string
	headers  http.Header
	client   *http.Client
	unloaded <-chan struct{} // closed when the configuration has been unloaded
}

// CaddyModule returns the Caddy module information.
func (HTTP) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.ard.tenants.http", New: func() caddy.Module { return new(HTTP) }}
}

// Provision resolves placeholders and sets up the client.
func (h *HTTP) Provision(ctx caddy.Context) (err error) {
	h.unloaded = ctx.Done()
	h.client = &http.Client{
		Transport:     web.ListedTransport(nil),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	h.headers, err = headerRules.Expand(h.Headers)
	return errors.Join(h.compileURL(), err)
}

func (h *HTTP) compileURL() (err error) {
	if h.url, err = directive.Expand(h.URL); err != nil {
		return err
	}
	const example = "https://panel.internal/ard/{host}"
	switch u, err := url.Parse(h.url); {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return fmt.Errorf("the tenant URL %q is not an http or https URL; write one such as %s", h.URL, example)
	case directive.HasHost(u.Host + u.User.String()):
		return fmt.Errorf("the tenant URL %q has {host} in its authority, which would let clients choose the server; put it in the path or query, as in %s", h.URL, example)
	case !directive.HasHost(u.RequestURI()):
		return fmt.Errorf("the tenant URL %q lacks {host}; put it in the path or query, as in %s", h.URL, example)
	}
	return nil
}

// Cleanup closes the connections to the control plane.
func (h *HTTP) Cleanup() error {
	h.client.CloseIdleConnections()
	return nil
}

// Load implements Source. The version holds the header that makes the next request
// conditional.
func (h *HTTP) Load(ctx context.Context, host, version string) (Document, error) {
	defer func() {
		select {
		case <-h.unloaded: // A request that outlives Cleanup must not leave its connection open.
			h.client.CloseIdleConnections()
		default:
		}
	}()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, directive.WithHost(h.url, url.QueryEscape(host)), nil)
	if err != nil {
		return Document{}, withoutURL(err)
	}
	req.Header = http.Header{"User-Agent": {web.UserAgent}, "Accept": {"application/json"}}
	configured := h.headers.Clone()
	for _, values := range configured {
		for i := range values {
			values[i] = directive.WithHost(values[i], host)
		}
	}
	maps.Copy(req.Header, configured)
	req.Host = configured.Get("Host")
	web.SetCondition(req.Header, version)

	resp, err := h.client.Do(req)
	if err != nil {
		return Document{}, withoutURL(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		body, err := web.ReadAll(ctx, resp.Body, resp.ContentLength, manifest.MaxBytes)
		return Document{Body: body, Version: web.Condition(resp.Header)}, err
	}
	_, _ = io.CopyN(io.Discard, resp.Body, 16<<10) // so that the connection can be used again
	switch {
	case resp.StatusCode == http.StatusNotFound, resp.StatusCode == http.StatusGone:
		return Document{Absent: true}, nil
	case resp.StatusCode == http.StatusNotModified && version != "":
		return Document{Unchanged: true}, nil
	}
	if err := web.CheckBusy(resp.StatusCode, resp.Header); err != nil {
		return Document{}, withoutURL(err)
	}
	return Document{}, fmt.Errorf("the control plane answered with status %d", resp.StatusCode)
}

// withoutURL keeps the URL, which may hold a secret, out of logs.
func withoutURL(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	return fmt.Errorf("asking the control plane: %w", err)
}

// UnmarshalCaddyfile sets up the source from Caddyfile tokens. Syntax:
//
//	http <url with {host}> {
//		header <name> <value>
//	}
func (h *HTTP) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	if err := directive.Args(d, "tenant http <url with {host}>", &h.URL); err != nil {
		return err
	}
	if !directive.HasEnv(h.URL) {
		if err := directive.At(d.Token(), h.compileURL()); err != nil {
			return err
		}
	}
	return directive.Block(d, "tenant http", directive.Options{"header": headerRules.Option(d, &h.Headers)})
}

var (
	_ Source                = (*HTTP)(nil)
	_ caddy.Provisioner     = (*HTTP)(nil)
	_ caddy.CleanerUpper    = (*HTTP)(nil)
	_ caddyfile.Unmarshaler = (*HTTP)(nil)
)
