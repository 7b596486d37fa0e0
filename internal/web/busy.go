package web

import (
	"fmt"
	"net/http"
	"time"
)

// BusyError is the error of a server that has answered with Retry-After.
type BusyError struct {
	Status     int
	RetryAfter time.Duration
}

func (e BusyError) Error() string {
	return fmt.Sprintf("the answer was status %d, with Retry-After", e.Status)
}

// CheckBusy returns a BusyError for a 429 or 503 that has a Retry-After header,
// and nil for any other response.
func CheckBusy(status int, header http.Header) error {
	wait, ok := RetryAfter(header)
	if !ok || wait <= 0 || status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable {
		return nil
	}
	return BusyError{status, wait}
}
