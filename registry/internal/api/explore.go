package api

import (
	"context"
	"net/http"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// Count counts the values of each facet over all entries that match the query.
func (reg Registry) Count(ctx context.Context, q index.Query, facets []index.Facet) ([]index.Counts, error) {
	ctx, cancel := context.WithTimeout(ctx, QueryTimeout)
	defer cancel()
	return reg.Index.Facets(ctx, q, facets)
}

func (reg Registry) serveExplore(w *replyWriter, r *http.Request, body []byte) error {
	q, facets, err := parseExplore(body)
	if err != nil {
		return err
	}
	counts, err := reg.Count(r.Context(), q, facets)
	if err != nil {
		return err
	}
	byField := map[string]index.Counts{}
	for i, facet := range facets {
		byField[facet.Key.Path] = counts[i].Fit(maxEntryBytes / len(facets))
	}
	writeJSON(w, http.StatusOK, struct {
		ResultType string                  `json:"resultType"`
		Facets     map[string]index.Counts `json:"facets"`
	}{"facets", byField})
	return nil
}
