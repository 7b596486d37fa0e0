package searchpage

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/api"
	"github.com/caddyard/caddy-ard/registry/internal/catalog"
)

// form is the state of the form for submitting a site.
type form struct {
	Site string
	// Submission is zero until the site has been crawled.
	catalog.Submission
}

// SiteLink returns the link to the site's entries, whose publisher may differ from its host by www.
func (f *form) SiteLink() string { return search{Chosen: url.Values{"publisher": f.Publishers}}.link() }

// FindingCount counts all findings, be they shown or not.
func (f *form) FindingCount() int { return len(f.Findings) + f.MoreFindings }

// ShownFindings returns the most severe findings.
func (f *form) ShownFindings() manifest.Findings {
	const maxFindings = 100
	return f.Findings[:min(len(f.Findings), maxFindings)]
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
	outcome, err := v.AcceptSubmission(r.Context(), v.Form.Site)
	if refusal, isRefusal := errors.AsType[*api.Error](err); err == nil || isRefusal && len(refusal.Findings) > 0 {
		v.Form.Submission = outcome
	}
	return err
}
