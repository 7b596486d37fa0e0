package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
)

// MaxRedirects is how many redirects a request follows.
const MaxRedirects = 5

// FollowRedirects returns these errors.
var (
	ErrTooManyRedirects = fmt.Errorf("it redirects more than %d times", MaxRedirects)
	ErrInvalidLocation  = errors.New("it redirects to an invalid URL")
)

// FollowRedirects calls get for target, and then for each URL that a redirect leads
// to. get makes the request, and returns the Location to follow, or "" to stop.
//
// It is used instead of http.Client because callers apply their own rules to each
// request, such as robots.txt, and need to see each response.
func FollowRedirects(target *url.URL, get func(*url.URL) (location string)) error {
	for range MaxRedirects + 1 {
		location := get(target)
		if location == "" {
			return nil
		}
		next, err := target.Parse(location)
		if err != nil {
			return ErrInvalidLocation
		}
		target = next
	}
	return ErrTooManyRedirects
}

// Location returns the Location header of a redirect, or "" for any other response.
func Location(status int, header http.Header) string {
	if status/100 != 3 || status == http.StatusNotModified {
		return ""
	}
	return header.Get("Location")
}
