package embeddings

import (
	"errors"
	"math"
	"slices"

	"github.com/caddyard/caddy-ard/registry/internal/index/memory"
	"github.com/caddyard/caddy-ard/registry/internal/vector"
)

// These values were chosen on half of the ToolE benchmark; see bench/README.md.
const (
	// summaryWeight is the weight of an entry's summary in its vector. Each query has weight 1.
	summaryWeight = 2
	// minCosine is the cosine at or below which two texts count as unrelated.
	minCosine = 0.15
	// An entry matches only if its cosine with a search is more than nonsenseMargin times the
	// cosine of that search with model.Nonsense.
	nonsenseMargin = 1.5
)

// model holds what has been measured of an embedding model, so that a score means the
// same with any model. It is stored as JSON.
//
// Models differ in the cosine of unrelated texts: it is about 0.1 for MiniLM and 0.75
// for E5. Subtracting the mean vector of varied samples brings it near 0 for all.
type model struct {
	Version int `json:"version"`
	// ID is random. Vectors are only ever compared with others of the same ID.
	ID string `json:"id"`
	// Check is the vector of checkText, which shows whether the server still has this model.
	Check        []float32 `json:"check"`
	QueryMean    []float32 `json:"query_mean"`
	DocumentMean []float32 `json:"document_mean"`
	// Nonsense is the direction in which the model puts words that mean nothing.
	Nonsense []float32 `json:"nonsense"`
	// Unread names the scripts that the model cannot read. It is nil until they are measured.
	Unread []string `json:"unread"`
}

// errOtherModel means that the server's vectors no longer fit those that we have. Some
// servers ignore the model's name, so the model can change while the configuration does not.
var errOtherModel = errors.New("the server answers with another model than before")

func mean(vectors [][]float32) []float32 {
	sum := make([]float32, len(vectors[0]))
	for _, v := range vectors {
		addScaled(sum, v, 1/float32(len(vectors)))
	}
	return sum
}

func isNil(v []float32) bool { return v == nil }

// isValid reports whether a stored model has all its fields.
func (m *model) isValid() bool {
	n := len(m.Check)
	return m.ID != "" && n > 0 && len(m.QueryMean) == n && len(m.DocumentMean) == n && len(m.Nonsense) == n
}

// matches reports whether a new vector of checkText is from this model. A model's
// vectors vary a little from one request to the next.
func (m *model) matches(check []float32) bool {
	return len(check) == len(m.Check) && (dot(check, m.Check) > 0.97 || slices.Equal(check, m.Check))
}

// entryVector averages the vectors of an entry's texts.
func (m *model) entryVector(texts [][]float32) vector.Vector {
	sum := make([]float32, len(m.Check))
	addScaled(sum, center(texts[0], m.DocumentMean), summaryWeight)
	for _, query := range texts[1:] {
		addScaled(sum, center(query, m.DocumentMean), 1)
	}
	return vector.New(sum)
}

// meaning prepares the vector of a search's text for the index. Even random letters are
// close to some entry by chance, so the more a text resembles nonsense, the higher the
// cosine that an entry needs.
func (m *model) meaning(text []float32) *memory.Meaning {
	centered := center(text, m.QueryMean)
	return &memory.Meaning{
		Model: m.ID, Vector: vector.New(centered).Query(), MinCosine: max(minCosine, nonsenseMargin*dot(centered, m.Nonsense)),
	}
}

// center subtracts the mean from v, and normalizes the result. A vector that is all zero
// or equal to the mean says nothing, and gives one that is all zero.
func center(v, mean []float32) []float32 {
	centered := slices.Clone(v)
	addScaled(centered, mean, -1)
	if dot(v, v) == 0 || dot(centered, centered) < 1e-8 {
		clear(centered)
	}
	return normalize(centered)
}

// normalize scales v in place to length 1, unless it is all zero.
func normalize(v []float32) []float32 {
	var squares float64
	for _, value := range v {
		squares += float64(value) * float64(value)
	}
	for i := range v {
		if squares > 0 {
			v[i] = float32(float64(v[i]) / math.Sqrt(squares))
		}
	}
	return v
}

func addScaled(sum, v []float32, factor float32) {
	for i := range sum {
		sum[i] += factor * v[i]
	}
}

func dot(a, b []float32) (sum float32) {
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}
