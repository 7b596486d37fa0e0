package web

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAFailuresReasonDoesNotQuoteTheServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(conn, "HTTP/1.1 401 Unauthorized\r\nunknown key secret\r\n\r\n")
			_ = conn.Close()
		}
	}))
	defer server.Close()
	for scheme, want := range map[string]string{"http": "is not HTTP", "https": "does not speak TLS"} {
		req := httptest.NewRequestWithContext(t.Context(), http.MethodGet, scheme+"://"+server.Listener.Addr().String(), nil)
		resp, err := Guard{Allow: AnyAddress}.Transport().RoundTrip(req)
		if err == nil {
			_ = resp.Body.Close()
		}
		if got := FailureReason(err); err == nil || !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%s: the reason for %v is %q, want %q", scheme, err, got, want)
		}
	}
}
