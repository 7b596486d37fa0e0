package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

var errFull = errors.New("the registry is full")

func (h *hostileRun) submit(ctx context.Context, kind string) error {
	status, reply, err := h.ask(ctx, "/submit", fmt.Sprintf(`{"url":%q}`, h.origin(fmt.Sprint(kind, h.sites.Add(1)))))
	switch {
	case err != nil:
		return err
	case strings.Contains(gjson.GetBytes(reply, "message").Str, "max_memory"):
		return errFull
	case status == http.StatusTooManyRequests: // Other large documents are being read.
		return h.submit(ctx, kind)
	case status != http.StatusOK:
		return fmt.Errorf("a submission gets %d: %.400s", status, reply)
	}
	h.entries.Add(gjson.GetBytes(reply, "entries").Int())
	return nil
}

func (h *hostileRun) submitOne(kind string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		before, beforeErr := h.quietHeap(ctx)
		err := h.submit(ctx, kind)
		time.Sleep(2 * time.Second) // The server loads what it has announced once more.
		after, afterErr := h.quietHeap(ctx)
		return fmt.Sprintf("%.1f times its bytes in live heap", (after-before)/8e6), errors.Join(beforeErr, err, afterErr)
	}
}

func (h *hostileRun) submitMany(ctx context.Context) (string, error) {
	began := time.Now()
	for _, kind := range append(slices.Repeat([]string{"large"}, 13), "small") {
		if err := h.submit(ctx, kind); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("listed in %.0f s", time.Since(began).Seconds()), nil
}

func (h *hostileRun) submitUntilRefused(ctx context.Context) (string, error) {
	var clients errgroup.Group
	for _, kind := range slices.Repeat([]string{"members", "small"}, 4) {
		clients.Go(func() (err error) {
			for err == nil {
				err = h.submit(ctx, kind)
			}
			if errors.Is(err, errFull) {
				return nil
			}
			return err
		})
	}
	err := clients.Wait()
	heap, heapErr := h.quietHeap(ctx)
	return fmt.Sprintf("`max_memory` refuses them at %.0f MB of live heap", heap/1e6), errors.Join(err, heapErr)
}

// askAll makes requests at once, each a path and a body. It returns how many have got each
// status, and the size of the largest reply.
func (h *hostileRun) askAll(ctx context.Context, requests ...[2]string) (statuses map[int]int, largest int, _ error) {
	var clients errgroup.Group
	var mu sync.Mutex
	statuses = map[int]int{}
	for _, r := range requests {
		clients.Go(func() error {
			status, reply, err := h.ask(ctx, r[0], r[1])
			mu.Lock()
			defer mu.Unlock()
			statuses[status]++
			largest = max(largest, len(reply))
			return err
		})
	}
	err := clients.Wait()
	return statuses, largest, err
}

// largeReplies asks ten times over, since one round is too short for a median of the neighbour's times.
func (h *hostileRun) largeReplies(ctx context.Context) (string, error) {
	const search = `{"query":{"text":"find large things"},"pageSize":100}`
	requests := slices.Repeat([][2]string{
		{"/search", search}, {"/agents?pageSize=100&orderBy=name+DESC", ""}, {"/?q=find+large+things", ""}, {"/?q=members", ""},
		{"/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search","arguments":` + search + `}}`},
	}, 4)
	largest := 0
	for range 10 {
		statuses, size, err := h.askAll(ctx, requests...)
		if err == nil && statuses[http.StatusOK] != len(requests) {
			err = fmt.Errorf("the statuses are %v", statuses)
		}
		if err != nil {
			return "", err
		}
		largest = max(largest, size)
	}
	return fmt.Sprintf("the largest reply has %.1f MiB", float64(largest)/(1<<20)), nil
}

func (h *hostileRun) longFilters(ctx context.Context) (string, error) {
	var values []string
	for i := range 7900 {
		values = append(values, string(rune('a'+i%26)))
	}
	began := time.Now()
	statuses, _, err := h.askAll(ctx,
		[2]string{"/agents?filter=" + url.QueryEscape("displayName=") + strings.Join(values, ","), ""},
		[2]string{"/search", searchBody("things", `{"`+strings.Repeat("a.", 30_000)+`a":"x"}`)})
	if err == nil && statuses[http.StatusBadRequest] != 2 {
		err = fmt.Errorf("the statuses are %v", statuses)
	}
	return fmt.Sprintf("400 after %d ms", time.Since(began).Milliseconds()), err
}

func (h *hostileRun) manyFacets(ctx context.Context) (string, error) {
	fields := []string{"displayName", "description", "url", "representativeQueries"}
	for i := range 12 {
		fields = append(fields, fmt.Sprint("data.member", i))
	}
	facets := `{"field":"` + strings.Join(fields, `"},{"field":"`) + `"}`
	statuses, _, err := h.askAll(ctx, slices.Repeat([][2]string{{"/explore", `{"resultType":{"facets":[` + facets + `]}}`}}, 50)...)
	if err == nil && statuses[http.StatusOK]+statuses[http.StatusServiceUnavailable] != 50 {
		err = fmt.Errorf("the statuses are %v", statuses)
	}
	return fmt.Sprintf("%d are answered, and the others get 503", statuses[http.StatusOK]), err
}

// hanging lists sources that never answer, and then a healthy one.
func (h *hostileRun) hanging(n int, address func(i int) string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		for i := range n {
			h.listed += "\n" + address(i)
		}
		if err := h.write("hostile.txt", h.listed); err != nil {
			return "", err
		}
		time.Sleep(2 * time.Second)
		healthy, began := fmt.Sprint("plain", n), time.Now()
		h.listed += "\n" + h.origin(healthy)
		err := errors.Join(h.write("hostile.txt", h.listed), await(ctx, func() bool {
			status, _, err := h.ask(ctx, "/agents/urn:air:"+healthy+".localhost:e0", "")
			return err != nil || status == http.StatusOK
		}))
		return fmt.Sprintf("a new source is listed after %.1f s", time.Since(began).Seconds()), err
	}
}
