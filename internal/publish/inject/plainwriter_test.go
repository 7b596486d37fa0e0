package inject

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/testbed/codec"
)

// gzipWriter stands in for the writer of Caddy's encode handler, which holds back
// its headers until the first write. The e2e tests use the real one.
type gzipWriter struct {
	http.ResponseWriter
	encoder codec.Encoder
	input   strings.Builder
}

func (*gzipWriter) WriteHeader(int) {}

func (w *gzipWriter) Write(p []byte) (int, error) {
	if w.input.Len() == 0 {
		w.Header().Del("Content-Length")
		w.Header().Set("Content-Encoding", "gzip")
		w.ResponseWriter.WriteHeader(http.StatusOK)
	}
	w.input.Write(p)
	return w.encoder.Write(p)
}

func (w *gzipWriter) FlushError() error { return w.encoder.Flush() }

// serveThroughEncoder returns what went into the encoder, and what the client got.
func serveThroughEncoder(app func(http.ResponseWriter) error) (input string, sent []byte) {
	client, encoder := httptest.NewRecorder(), new(gzipWriter)
	defer func() {
		_ = recover() // as the server does for http.ErrAbortHandler
		input, sent = encoder.input.String(), client.Body.Bytes()
	}()
	_, _ = Serve(client, httptest.NewRequest(http.MethodGet, "/", nil), testEdit, handlerFunc(func(served http.ResponseWriter, r *http.Request) error {
		encoder.ResponseWriter, encoder.encoder = served, codec.Encode("gzip", served)
		defer encoder.encoder.Close()
		return BeforeEncoder(served, encoder, r, handlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
			w.Header().Set("Content-Type", "text/html")
			w.WriteHeader(http.StatusOK)
			return app(w)
		}))
	}))
	return
}

func TestMarkupGoesIntoTheEncoder(t *testing.T) {
	for _, marked := range slices.DeleteFunc(slices.Clone(pages), func(page string) bool { return page == "" }) {
		page, want := strings.Replace(marked, "§", "", 1), strings.Replace(marked, "§", testMarkup, 1)
		for _, size := range []int{1 + len(page)/100, 1 << 30} {
			for _, flush := range []bool{false, true} {
				input, sent := serveThroughEncoder(func(w http.ResponseWriter) error {
					for part := range slices.Chunk([]byte(page), size) {
						if n, err := w.Write(part); n != len(part) || err != nil {
							t.Errorf("wrote %d of %d bytes: %v", n, len(part), err)
						}
						if flush {
							_ = http.NewResponseController(w).Flush()
						}
					}
					return nil
				})
				if got, err := codec.Decoded("gzip", sent); input != want || got != want || err != nil {
					t.Fatalf("writes of %d, flush %t: %v\ninput %.200q\n  got %.200q\n want %.200q", size, flush, err, input, got, want)
				}
			}
		}
	}
}

func TestAFailedPageGetsNoFooterFromTheEncoder(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error": func() error { return errors.New("the app failed") },
		"panic": func() error { panic(http.ErrAbortHandler) },
	} {
		_, sent := serveThroughEncoder(func(w http.ResponseWriter) error {
			_, _ = io.WriteString(w, "<head></head>first half")
			_ = http.NewResponseController(w).Flush()
			return fail()
		})
		if got, err := codec.Decoded("gzip", sent); got != "<head>"+testMarkup+"</head>first half" || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}
