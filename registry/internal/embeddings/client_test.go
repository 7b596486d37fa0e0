package embeddings

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/time/rate"
)

func TestRepliesOfDifferentServers(t *testing.T) {
	for name, body := range map[string]string{
		"in order":           `{"data":[{"index":0,"embedding":[2,0]},{"index":1,"embedding":[0,1]}]}`,
		"out of order":       `{"data":[{"index":1,"embedding":[0,1]},{"index":0,"embedding":[1,0]}]}`,
		"without an index":   `{"data":[{"embedding":[1,0]},{"embedding":[0,1]}]}`,
		"without index zero": `{"data":[{"index":1,"embedding":[0,1]},{"embedding":[1,0]}]}`,
	} {
		got, err := parseReply([]byte(body), 2)
		if diff := cmp.Diff([][]float32{{1, 0}, {0, 1}}, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
	for body, want := range map[string]string{
		`[{"index":0,"embedding":[[1,0]]}]`:                "usually ends in /v1", // llama.cpp's own route
		`{"data":[{"embedding":[1,0]}]}`:                   "1 vectors for 2 texts",
		`{"data":[{"embedding":[1,0]},{"embedding":[1]}]}`: "the same number",
	} {
		if _, err := parseReply([]byte(body), 2); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", body, err, want)
		}
	}
}

func TestTheBaseURLMayNameTheRoute(t *testing.T) {
	for _, path := range []string{"/v1", "/v1/", "/v1/embeddings"} {
		if got := newClient(Config{URL: &url.URL{Scheme: "http", Host: "localhost", Path: path}}).url.String(); got != "http://localhost/v1/embeddings" {
			t.Errorf("%s gives %s", path, got)
		}
	}
}

func TestAnEntrysTextsAreFewAndShort(t *testing.T) {
	long := strings.Repeat("渡し船", 1000)
	texts := entryTexts(`{"displayName":"a","description":"` + long + `","representativeQueries":[" ",` + strings.Repeat(`"`+long+`",`, 20) + `"b"]}`)
	if len(texts) >= maxInputs {
		t.Errorf("%d texts and the check do not fit into one request", len(texts))
	}
	for _, text := range texts {
		if text == "" || len(text) > maxTextBytes || !utf8.ValidString(text) {
			t.Errorf("a text of %d bytes: %.20q", len(text), text)
		}
	}
}

func TestAModelThatTakesOneTextAtATime(t *testing.T) {
	oneVector := func(*http.Request, []string) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"data":[{"embedding":[1,0]}]}`))}, nil
	}
	for name, server := range map[string]struct {
		toMany fault
		every  time.Duration
	}{
		"400":               {toMany: refuse(http.StatusBadRequest, "")},
		"413":               {toMany: refuse(http.StatusRequestEntityTooLarge, "")},
		"one vector":        {toMany: oneVector},
		"with a rate limit": {refuse(http.StatusBadRequest, ""), time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, limit := newFixture(t, 20), rate.NewLimiter(rate.Every(server.every), 1)
				var refused atomic.Int64
				f.setFault(func(r *http.Request, inputs []string) (*http.Response, error) {
					if len(inputs) > 1 {
						refused.Add(1)
						return server.toMany(r, inputs)
					}
					if !limit.Allow() {
						return refuse(http.StatusTooManyRequests, "")(r, inputs)
					}
					return nil, nil
				})
				// After the reload, a search is the first to send two texts.
				for range 2 {
					f.load()
					time.Sleep(10 * time.Minute)
					_, _ = f.search("ship", nil)
					time.Sleep(server.every + time.Millisecond)
					f.firstPage("ship")
				}
				if n := f.WithoutVector(); n > 0 || server.every == 0 && refused.Load() != 2 {
					t.Errorf("%d entries have no vector, and %d requests were refused", n, refused.Load())
				}
			})
		})
	}
}

func TestTheQueryIsSentAndNeverLogged(t *testing.T) {
	const query = "api-version=2024-10-21&key=secret"
	answer := func(status int) fault {
		return func(*http.Request, []string) (*http.Response, error) {
			return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(`{"error":"wrong key: secret"}`))}, nil
		}
	}
	for want, fail := range map[string]fault{
		"status 400; check the key": answer(http.StatusBadRequest),
		"status 401; check the key": answer(http.StatusUnauthorized),
		"is not in the format":      answer(http.StatusOK),
		"cannot reach":              func(*http.Request, []string) (*http.Response, error) { return nil, io.EOF },
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, 1)
			f.config.URL.Path, f.config.URL.RawQuery = "/openai/deployments/small", query
			f.setFault(func(r *http.Request, inputs []string) (*http.Response, error) {
				if got := r.URL.RequestURI(); got != "/openai/deployments/small/embeddings?"+query {
					t.Errorf("the request is for %s", got)
				}
				return fail(r, inputs)
			})
			f.load()
			if logged := fmt.Sprint(f.logs.All()[0].ContextMap()); strings.Contains(logged, "secret") || !strings.Contains(logged, want) {
				t.Errorf("the log has %s, want %q", logged, want)
			}
		})
	}
}
