package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/caddyard/caddy-ard/internal/ardapi"
	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/catalog"
)

// AcceptSubmission crawls and stores a submitted domain or URL. If that neither lists nor
// removes an entry, it returns an Error whose findings say why.
func (reg Registry) AcceptSubmission(ctx context.Context, target string) (catalog.Submission, error) {
	if !reg.Submit {
		return catalog.Submission{}, notFound("this registry takes no submissions")
	}
	outcome, err := reg.Add(ctx, reg.Client, target)
	if err != nil || outcome.Entries+outcome.Removed > 0 {
		return outcome, err
	}
	refusal := &Error{
		Status: http.StatusUnprocessableEntity, Code: invalidArgument, Message: "nothing new is listed",
		Findings: outcome.Findings, Omissions: omissionsOf(outcome),
	}
	if errs := outcome.Findings.Only(manifest.Error); len(errs) > 0 {
		refusal.Message += ", because " + errs[0].Message
	}
	return outcome, refusal
}

func omissionsOf(outcome catalog.Submission) ardapi.Omissions {
	return ardapi.Omissions{LeftOut: outcome.LeftOut, MoreFindings: outcome.MoreFindings}
}

func (reg Registry) serveSubmit(w *replyWriter, r *http.Request, body []byte) error {
	var req struct{ Domain, URL string }
	if reg.Submit && (json.Unmarshal(jsondoc.ToUTF8(body), &req) != nil || (req.Domain == "") == (req.URL == "")) {
		return invalid(`write either {"domain": "example.com"} or {"url": "https://example.com"}`)
	}
	outcome, err := reg.AcceptSubmission(r.Context(), req.Domain+req.URL)
	if err != nil {
		return err
	}
	reply := ardapi.SubmitReply{Status: "indexed", Entries: outcome.Entries, Removed: outcome.Removed, Findings: outcome.Findings, Omissions: omissionsOf(outcome)}
	if outcome.Removed > 0 {
		reply.Status, reply.Entries = ardapi.StatusRemoved, 0
	}
	writeJSON(w, http.StatusOK, reply)
	return nil
}

// tryAgainIn says when a wait of some seconds is over.
func tryAgainIn(seconds int) string {
	if seconds <= 90 {
		return fmt.Sprintf("try again in %d seconds", max(seconds, 2))
	}
	return fmt.Sprintf("try again in %d minutes", (seconds+59)/60)
}
