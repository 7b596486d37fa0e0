package compat

import (
	"crypto/sha512"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
)

// services stands in for an embeddings server and for an OpenSearch node without indexes, and
// keeps the bodies of the requests.
type services struct {
	mu     sync.Mutex
	bodies strings.Builder
}

func (s *services) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	s.bodies.Write(body)
	s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	var request struct{ Input []string }
	if r.URL.Path != "/v1/embeddings" || json.Unmarshal(body, &request) != nil {
		if r.Method != http.MethodGet {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, "{}")
		return
	}
	type item struct {
		Index     int   `json:"index"`
		Embedding []int `json:"embedding"`
	}
	var data []item
	for i, text := range request.Input {
		data = append(data, item{i, embed(text)})
	}
	_ = json.NewEncoder(w).Encode(map[string][]item{"data": data})
}

// received reports whether the body of some request has held text.
func (s *services) received(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Contains(s.bodies.String(), text)
}

// embed is the model that the recorded vectors are from, and must not change. It adds up a
// random vector for each word, which synonyms share.
func embed(text string) []int {
	text = strings.NewReplacer("vessel", "ferry", "schedule", "timetable", "baguette", "bread").Replace(strings.ToLower(text))
	sum := make([]int, sha512.Size)
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r < 'a' || r > 'z' }) {
		for i, b := range sha512.Sum512([]byte(word)) {
			sum[i] += int(b)*2 - 255
		}
	}
	return sum
}
