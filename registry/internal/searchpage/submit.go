package searchpage

import (
	"net/http"
	"strings"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/catalog"
	"github.com/caddyard/caddy-ard/registry/internal/crawl"
)

// form is the state of the form for submitting a site.
type form struct {
	Site string
	// Accepted is set if the submission has succeeded. Publisher is then the site's domain.
	Accepted  *catalog.Submission
	Publisher string
}

func (v *view) submit(r *http.Request) error {
	const maxForm = 64 << 10
	if !v.Submit {
		return clientError(http.StatusNotFound, "this registry takes no submissions")
	}
	v.Title, v.Form = "Add your site", new(form)
	if r.Method != http.MethodPost {
		return nil
	}
	if new(http.CrossOriginProtection).Check(r) != nil {
		return clientError(http.StatusForbidden, "the form was sent from another site; fill in this one")
	}
	r.Body = http.MaxBytesReader(nil, r.Body, maxForm)
	if r.ParseForm() != nil {
		return clientError(http.StatusBadRequest, "the form cannot be read, or is past the limit of 64 KiB")
	}
	v.Form.Site = strings.TrimSpace(r.PostForm.Get("site"))
	if v.Form.Site == "" {
		return clientError(http.StatusBadRequest, "the site is missing; write a domain such as example.com")
	}
	accepted, err := v.AcceptSubmission(r.Context(), v.Form.Site)
	if err != nil {
		return err
	}
	u, err := crawl.ParseTarget(v.Form.Site)
	if err == nil {
		v.Form.Accepted, v.Form.Publisher = &accepted, manifest.PublisherFor(u.Host)
	}
	return err
}
