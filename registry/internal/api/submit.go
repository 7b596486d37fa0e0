package api

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/manifest"
)

// AcceptSubmission crawls and stores a submitted domain or URL. If that neither lists nor
// removes an entry, it returns an Error whose findings say why.
func (reg Registry) AcceptSubmission(ctx context.Context, target string) (ardapi.SubmitReply, error) {
	if !reg.Submit {
		return ardapi.SubmitReply{}, notFound("this registry takes no submissions")
	}
	outcome, err := reg.Add(ctx, reg.Client, target)
	if err == nil && outcome.Removed > 0 {
		return ardapi.SubmitReply{Status: ardapi.StatusRemoved, Removed: outcome.Removed, Findings: outcome.Findings}, nil
	}
	if err == nil && outcome.Entries == 0 {
		refusal := &Error{Status: http.StatusUnprocessableEntity, Code: invalidArgument, Message: "nothing is listed", Findings: outcome.Findings}
		if errs := outcome.Findings.Only(manifest.Error); len(errs) > 0 {
			refusal.Message += ", because " + errs[0].Message
		}
		err = refusal
	}
	return ardapi.SubmitReply{Status: "indexed", Entries: outcome.Entries, Findings: outcome.Findings}, err
}

func (reg Registry) serveSubmit(w *replyWriter, r *http.Request, body []byte) error {
	var req struct{ Domain, URL string }
	if reg.Submit && (json.Unmarshal(jsondoc.ToUTF8(body), &req) != nil || (req.Domain == "") == (req.URL == "")) {
		return invalid(`write either {"domain": "example.com"} or {"url": "https://example.com"}`)
	}
	accepted, err := reg.AcceptSubmission(r.Context(), req.Domain+req.URL)
	if err == nil {
		writeJSON(w, http.StatusOK, accepted)
	}
	return err
}
