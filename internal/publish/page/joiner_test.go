package page

import (
	"bytes"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// writeRecorder records the size of each write.
type writeRecorder struct {
	*httptest.ResponseRecorder
	sizes []int
}

func (r *writeRecorder) Write(p []byte) (int, error) {
	r.sizes = append(r.sizes, len(p))
	return r.ResponseRecorder.Write(p)
}

// startPage writes the headers of a page with the given Content-Length.
func startPage(length string) (*Writer, *writeRecorder) {
	recorder := &writeRecorder{ResponseRecorder: httptest.NewRecorder()}
	w := NewWriter(recorder, true, false)
	w.Header().Set("Content-Type", "text/html")
	w.Header().Set("Content-Length", length)
	w.WriteHeader(http.StatusOK)
	return w, recorder
}

func TestWhichWritesAreJoined(t *testing.T) {
	const short, full, long = 3800, 32 << 10, "1000000"
	for name, test := range map[string]struct {
		length       string
		writes, want []int
	}{
		"a short first write waits":     {long, []int{short}, nil},
		"a short second write does not": {long, []int{short, 1, 1}, []int{short + 1, 1}},
		"a full second write does not":  {long, []int{short, full}, []int{short + full}},
		"as the proxy writes":           {long, []int{short, full, full}, []int{short + full, full}},
		"a long first write":            {long, []int{full, short, full}, []int{full, short, full}},
		"a write that does not fit":     {long, []int{short, 2 * full}, []int{short, 2 * full}},
		"a short page":                  {"5000", []int{short, 1200}, []int{short, 1200}},
		"an unknown length":             {"", []int{short, full}, []int{short, full}},
	} {
		w, recorder := startPage(test.length)
		for _, size := range test.writes {
			if n, err := w.Write(make([]byte, size)); n != size || err != nil {
				t.Fatalf("%s: wrote %d of %d bytes: %v", name, n, size, err)
			}
		}
		if !slices.Equal(recorder.sizes, test.want) {
			t.Errorf("%s: got writes of %v, want %v", name, recorder.sizes, test.want)
		}
	}
}

func TestNoByteIsHeldBackAfterAFlushOrTheEnd(t *testing.T) {
	sizes := []int{0, 1, connBufferSize - 1, connBufferSize, 32 << 10, 100 << 10}
	request := httptest.NewRequest(http.MethodGet, "/", nil)
	ends := []func(*Writer) error{
		(*Writer).FlushError,
		func(w *Writer) error { w.Finish(request, nil); return nil },
		func(w *Writer) error { _, err := w.ReadFrom(strings.NewReader("")); return err },
	}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		w, recorder := startPage("1000000")
		var want []byte
		for i := range byte(1 + seed%5) {
			p := bytes.Repeat([]byte{i}, sizes[random.IntN(len(sizes))])
			want = append(want, p...)
			if _, err := w.Write(p); err != nil {
				t.Fatal(err)
			}
			clear(p) // The proxy reuses its buffer.
		}
		if err := ends[random.IntN(len(ends))](w); err != nil || !bytes.Equal(recorder.Body.Bytes(), want) {
			t.Fatalf("seed %d: got %d bytes, want %d: %v", seed, recorder.Body.Len(), len(want), err)
		}
	}
}
