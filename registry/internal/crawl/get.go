package crawl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyard/caddy-ard/internal/web"
	"github.com/caddyard/caddy-ard/manifest"
	"github.com/caddyard/caddy-ard/registry/internal/record"
)

// request describes a GET, and how to read its response.
type request struct {
	address string
	accept  string
	limit   int64
	// truncate cuts off a body at the limit, instead of failing.
	truncate bool
	// isRobots is set for robots.txt itself, to which its rules do not apply.
	isRobots bool
	// last is the previous copy of the document, if any. It makes the request conditional.
	last *record.Document
}

// response is an HTTP response. Its body is only read for a 200.
type response struct {
	status int
	url    *url.URL
	header http.Header
	body   []byte
}

// get fetches a URL and follows its redirects. Unless the result is a 200 or a 304,
// it returns a *fetchError, which names only the first URL.
func (cr *crawl) get(ctx context.Context, req request) (resp response, err error) {
	first, err := url.Parse(req.address)
	if err != nil {
		return response{}, cr.notAllowedError(req.address)
	}
	redirectErr := web.FollowRedirects(first, func(u *url.URL) (location string) {
		resp, location, err = cr.getOnce(ctx, u, req)
		if f, failed := errors.AsType[*fetchError](err); failed && u != first && f.Code == codeNotAllowed {
			f.isDeadEnd = true
		}
		return location
	})
	switch {
	case errors.Is(redirectErr, web.ErrInvalidLocation):
		return response{}, cr.notAllowedError(req.address)
	case errors.Is(redirectErr, web.ErrTooManyRedirects):
		f := newFetchError(codeFailed, req.address, redirectErr.Error(), "redirect straight to the document")
		f.gotResponse, f.isDeadEnd = true, true
		return response{}, f
	}
	return resp, err
}

// getOnce makes one request, if the limits and robots.txt allow it. location is set
// if the response is a redirect that should be followed.
func (cr *crawl) getOnce(ctx context.Context, u *url.URL, req request) (resp response, location string, err error) {
	target, err := cr.admit(ctx, u, req)
	if err != nil {
		return response{}, "", err
	}
	resp, err = cr.send(ctx, target, req)
	// The redirect of a local site is not followed, because it means that the site is
	// an alias or is behind a login.
	location = web.Location(resp.status, resp.header)
	if err == nil && location != "" && !cr.isLocalRoot(req.address) {
		return resp, location, nil
	}
	return resp, "", cr.responseError(req, resp, err)
}

// admit returns a URL in its normal form, if the limits and robots.txt allow a request for it.
func (cr *crawl) admit(ctx context.Context, u *url.URL, req request) (*url.URL, error) {
	target, err := web.ParseURL(u.String())
	switch {
	case err != nil || target.User != nil || len(target.String()) > maxURL:
		return nil, cr.notAllowedError(req.address)
	case cr.mayAsk != nil && !cr.mayAsk(target):
		return nil, &fetchError{Finding: OutOfBounds(req.address)}
	case cr.paused[target.Host]:
		return nil, newFetchError(codeFailed, req.address, "the server has asked for a pause", "try again later")
	}
	// A URL that robots.txt forbids counts too, which limits the work of matching its rules.
	cr.fetches++
	if cr.fetches > maxFetches {
		return nil, limitError(req.address, fmt.Sprintf("%d fetches", maxFetches))
	}
	if !req.isRobots && !cr.IsListedOrigin(target) {
		if err := cr.robotsOf(ctx, target).check(req.address, target); err != nil {
			return nil, err
		}
	}
	return target, nil
}

// lockHost waits until no other request to a URL's host is under way.
func (cr *crawl) lockHost(ctx context.Context, u *url.URL) (unlock func(), err error) {
	return cr.hosts.lock(ctx, strings.TrimSuffix(strings.TrimSuffix(u.Host, ":443"), ":80"))
}

// isLocalRoot reports whether an address is the manifest of one of this Caddy's own sites.
func (cr *crawl) isLocalRoot(address string) bool {
	return cr.InMemory != nil && address == cr.URL.String()
}

// transport returns the transport for a URL, which decides the IP addresses that it may
// lead to.
func (cr *crawl) transport(u *url.URL) http.RoundTripper {
	switch {
	case cr.InMemory != nil && cr.IsListedOrigin(u):
		return cr.InMemory
	case cr.IsListedOrigin(u):
		return cr.anywhere
	case u.Scheme != "https":
		return cr.allowed
	case !cr.Listed && u.Port() != "" && web.SameOrigin(u, cr.URL):
		// On a shared machine, any user can listen on another port, and could then publish for
		// the whole host.
		return cr.allowed
	}
	return cr.public
}

func (cr *crawl) send(ctx context.Context, target *url.URL, req request) (response, error) {
	result := response{url: target}
	unlock, err := cr.lockHost(ctx, target)
	if err != nil {
		return result, err
	}
	defer unlock()
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	out := (&http.Request{Method: http.MethodGet, URL: target, Header: http.Header{"Accept": {req.accept}}}).WithContext(ctx)
	if req.last != nil && req.last.Final == target.String() && !slices.ContainsFunc(req.last.Findings, isInvalidIdentifier) {
		web.SetCondition(out.Header, req.last.Condition)
	}
	resp, err := web.HeaderTransport{Transport: cr.transport(target), Origin: cr.URL, Header: cr.Header}.RoundTrip(out)
	if errors.Is(err, http.ErrAbortHandler) {
		// A local site has refused the request with the abort directive. Treating that as
		// an outage would leave its entries in the index.
		result.status = http.StatusForbidden
		return result, nil
	}
	if err != nil {
		return result, err
	}
	defer resp.Body.Close()
	result.status, result.header = resp.StatusCode, resp.Header
	switch {
	case result.status != http.StatusOK:
		// Drain a short body, so that the connection can be reused.
		if resp.ContentLength >= 0 {
			_, _ = io.CopyN(io.Discard, resp.Body, 16<<10)
		}
	case isEventStream(resp.Header):
		// It may never end. It counts as the refusal with which other MCP endpoints answer a GET.
		result.status = http.StatusNotAcceptable
	default:
		result.body, err = cr.readBody(ctx, resp.Body, resp.ContentLength, req)
	}
	return result, err
}

// isInvalidIdentifier marks a document that is read again although it has not changed. ARD's
// grammar is still moving, so the rules of the last crawl may have been stricter.
func isInvalidIdentifier(f manifest.Finding) bool { return f.Code == codeInvalidID }

// responseError returns nil if a response has the document, and otherwise a *fetchError.
// err is the error of the request.
func (cr *crawl) responseError(req request, resp response, err error) error {
	const checkServer = "check that the server answers there for anonymous clients"
	if _, tooLarge := errors.AsType[web.TooLargeError](err); tooLarge {
		return limitError(req.address, fmt.Sprintf("%d MiB", max(req.limit, manifest.MaxBytes)>>20))
	}
	f := newFetchError(codeFailed, req.address, fmt.Sprintf("the answer is status %d", resp.status), checkServer)
	f.gotResponse, f.status = err == nil, resp.status
	switch {
	case errors.Is(err, web.ErrNotAllowed):
		return cr.notAllowedError(req.address)
	case errors.Is(err, errNoSlot):
		f.Message, f.Fix = err.Error(), "try again later"
	case errors.Is(err, context.DeadlineExceeded):
		f.Message = fmt.Sprintf("there is no complete answer within %s", fetchTimeout)
	case err != nil:
		// The cause may contain text from the target, such as the names in its certificate, so
		// it is only shown for a listed target.
		f.Message = "the server cannot be reached, or its certificate or its answer is faulty"
		if cr.Listed {
			f.Message += fmt.Sprintf(" (%.300v)", err)
		}
	case resp.status == http.StatusOK, resp.status == http.StatusNotModified && req.last != nil:
		return nil
	case resp.status == http.StatusNotFound, resp.status == http.StatusGone, resp.status/100 == 3 && cr.InMemory != nil:
		f.Code, f.Fix = codeManifestMissing, "publish a manifest at "+manifest.Path
		f.permanent = true
	case resp.status == http.StatusUnauthorized, resp.status == http.StatusForbidden:
		f.Code = codeLoginRequired
		// If the operator has configured a key, it may just be out of date.
		f.permanent = len(cr.Header) == 0
	case resp.status == http.StatusNotAcceptable && isEventStream(resp.header):
		f.Message, f.permanent = "the answer is an event stream", cr.isLocalRoot(req.address)
	case cr.isLocalRoot(req.address):
		// A local site may deny access with any status, so only a 5xx or a 429 counts as
		// temporary.
		f.permanent = resp.status < http.StatusInternalServerError && resp.status != http.StatusTooManyRequests
	default:
		if busy, ok := errors.AsType[web.BusyError](web.CheckBusy(resp.status, resp.header)); ok && busy.RetryAfter > 0 && cr.InMemory == nil {
			cr.RetryAfter = max(cr.RetryAfter, busy.RetryAfter)
			cr.paused[resp.url.Host] = true
		}
	}
	return f
}

func (*crawl) notAllowedError(address string) *fetchError {
	return newFetchError(codeNotAllowed, address, "it leads to an address that this registry may not fetch",
		"serve it over HTTPS, on the usual port and at a public address, or have the registry's operator allow that network")
}

func isEventStream(header http.Header) bool {
	return web.MediaType(header["Content-Type"]) == "text/event-stream"
}
