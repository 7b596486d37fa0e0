package ardapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/caddyard/caddy-ard/internal/web"
)

// Answer is whatever a registry has answered. Its body is a stranger's text.
type Answer struct {
	Status     int
	RetryAfter time.Duration
	Body       []byte
}

// Announce submits an origin. Unlike Submit, it expects no shape of the answer, since ARD
// defines none. It returns an error only if there is no answer.
func (r *Registry) Announce(ctx context.Context, origin web.Origin) (Answer, error) {
	target := origin.String()
	if origin.HTTPS && origin.Port == 0 { // Some registries take only a domain.
		target = origin.Host
	}
	resp, err := r.submit(ctx, target)
	if resp.status == 0 || err != nil && StatusOf(err) == 0 && !errors.Is(err, ErrBadReply) {
		return Answer{}, err
	}
	wait, _ := web.RetryAfter(resp.header)
	return Answer{Status: resp.status, RetryAfter: wait, Body: resp.body}, nil
}

// IsAccepted reports whether a status means that a registry has taken a submission.
func IsAccepted(status int) bool { return status == http.StatusOK || status == http.StatusAccepted }

// submit posts a domain or a URL to /submit.
func (r *Registry) submit(ctx context.Context, target string) (response, error) {
	member := "domain"
	if strings.Contains(target, "://") {
		member = "url"
	}
	payload, err := json.Marshal(map[string]string{member: target})
	if err != nil {
		return response{}, err
	}
	return r.post(ctx, "submit", payload, 2*time.Minute)
}
