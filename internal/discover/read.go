package discover

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"net/http"
	"sync"
	"time"

	"github.com/caddyard/caddy-ard/internal/derive"
)

const (
	// timeout is short enough that one hanging path does not use up the wait of a
	// manifest request. A path that has missed it once gets slowTimeout.
	timeout     = 4 * time.Second
	slowTimeout = 15 * time.Second

	maxRedirects = 3
	largeBody    = 128 << 10
)

var (
	seed = maphash.MakeSeed()
	// Parsing YAML takes many times a document's size, so large ones take turns.
	largeParse sync.Mutex
)

// read fetches last.Path again, and judges the answer.
func (v Visitor) read(ctx context.Context, last Result) Result {
	limit := timeout
	if last.slow {
		limit = slowTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	got, final := v.follow(ctx, last)

	result := last
	result.Status, result.Detail = got.status, ""
	failed := func(detail string) Result {
		result.Outcome, result.Detail = Failed, detail
		return result
	}
	absent := func(detail string) Result {
		return Result{Path: last.Path, Outcome: Absent, Status: got.status, Detail: detail}
	}
	switch {
	case got.unwanted != "":
		return absent(got.unwanted)
	case ctx.Err() != nil:
		result.slow, result.Status = true, 0
		return failed("no answer within " + limit.String())
	case got.tooLarge:
		return failed(fmt.Sprintf("the document is past the limit of %d MiB", derive.MaxBytes>>20))
	case got.status >= 500, got.status == http.StatusRequestTimeout, got.status == http.StatusTooManyRequests:
		return failed("")
	case got.status == http.StatusNotModified && last.Document != nil:
		result.Outcome = Unchanged
		return result
	case got.status != 0 && got.status != http.StatusOK:
		return absent("")
	case got.broken != "":
		return failed(got.broken)
	}

	sum := maphash.Bytes(seed, got.body) ^ maphash.String(seed, final)
	result.Outcome = Unchanged
	if last.Document == nil || sum != last.sum {
		doc, err := parse(got.body, derive.Location{Host: v.Host, Path: last.Path, Final: final})
		if errors.Is(err, derive.ErrUnknown) {
			return absent(err.Error())
		} else if err != nil {
			return failed(fmt.Sprintf("%.300v", err))
		}
		result.Outcome, result.Document, result.Kind, result.sum = Found, doc, doc.Kind, sum
		// Go's structs take about as much again as the text, and a parsed manifest
		// keeps its source.
		if result.weight = 2 * len(doc.Manifest.Encode("")); doc.Kind == derive.Catalog {
			result.weight += len(got.body)
		}
	}
	result.final, result.etag, result.modified = final, got.header.Get("Etag"), got.header.Get("Last-Modified")
	return result
}

func parse(body []byte, at derive.Location) (*derive.Document, error) {
	if len(body) > largeBody {
		largeParse.Lock()
		defer largeParse.Unlock()
	}
	return derive.Read(body, at)
}
