// Package searchpage serves a registry's search page for people. The page has no scripts
// and loads no other files. All of its own links are query strings, so it works under any
// path.
package searchpage

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"strconv"
	"time"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/registry/internal/api"
)

var (
	//go:embed *.html
	markup embed.FS
	//go:embed page.css
	style string

	layout = template.Must(template.New("page.html").Funcs(template.FuncMap{
		"style":    func() template.CSS { return template.CSS(style) }, //nolint:gosec // The style sheet is embedded, not user input.
		"number":   formatNumber,
		"sentence": sentence,
	}).ParseFS(markup, "*.html"))

	styleHash             = sha256.Sum256([]byte(style))
	contentSecurityPolicy = "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleHash[:]) +
		"'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// view is the data of the template. Exactly one of Results, Values, Entry and Form is set, unless
// there is a Failure. If both Form and Failure are set, the failure is shown in the form.
type view struct {
	api.Registry
	Title   string
	Search  search
	Results *results
	Values  *valueList
	Entry   *details
	Form    *form
	Failure *api.Error
}

// Serve handles a GET, HEAD or POST for the registry's base path, and returns the status
// that it has sent.
func Serve(w http.ResponseWriter, r *http.Request, reg api.Registry) int {
	v := &view{Registry: reg}
	status := http.StatusOK
	h := w.Header()
	if err := v.fill(r); err != nil {
		v.Failure = reg.ClientError(err)
		status = v.Failure.Status
		v.Title = cmp.Or(v.Title, http.StatusText(status))
		v.Failure.SetHeaders(h)
	}
	var body bytes.Buffer
	if err := layout.Execute(&body, v); err != nil {
		failure := reg.ClientError(err)
		http.Error(w, failure.Message, failure.Status)
		return failure.Status
	}
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Length", strconv.Itoa(body.Len()))
	h.Set("Content-Security-Policy", contentSecurityPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	// Keep the search text out of the Referer that publishers receive.
	h.Set("Referrer-Policy", "same-origin")
	switch {
	case h.Get("Cache-Control") != "":
	case reg.Private:
		h.Set("Cache-Control", "private, no-cache")
	default:
		h.Set("Cache-Control", "no-cache")
	}
	w.WriteHeader(status)
	// This only fails if the client has disconnected.
	_, _ = w.Write(body.Bytes())
	return status
}

func (v *view) fill(r *http.Request) (err error) {
	parameters := r.URL.Query()
	if v.Search, err = parseSearch(parameters); err != nil {
		return err
	}
	if err := v.Ready(r.Context()); err != nil {
		return err
	}
	if r.Method == http.MethodPost || parameters.Has("submit") {
		return v.submit(r)
	}
	// A page takes several queries, which share one deadline.
	ctx, cancel := context.WithTimeout(r.Context(), api.QueryTimeout)
	defer cancel()
	switch {
	case parameters.Has("entry"):
		if v.Entry, err = v.Search.findEntry(ctx, v.Registry, parameters.Get("entry")); err == nil {
			v.Title = v.Entry.Name
		}
	case parameters.Has("all"):
		if v.Values, err = v.Search.listValues(ctx, v.Registry, parameters.Get("all"), parameters.Get("from")); err == nil {
			v.Title = "All " + v.Values.Plural
		}
	default:
		v.Title = v.Search.Text
		start := time.Now()
		if v.Results, err = v.Search.run(ctx, v.Registry); err == nil && v.Search.Text != "" {
			found := v.Results
			foundNothing := len(found.Entries) == 0 && found.Page == 1 && found.Next == ""
			v.Searched(api.Search{Text: v.Search.Text, Results: len(found.Entries), FoundNothing: foundNothing, Took: time.Since(start)})
		}
	}
	return err
}

// OwnServer returns the way to add the registry's own MCP server to a client.
func (v *view) OwnServer() way {
	return remoteWay(serverName(v.Name), derive.Transport{Type: derive.StreamableHTTP, URL: v.Base + "/mcp"})
}

func clientError(status int, message string) error {
	return &api.Error{Status: status, Message: message}
}
