package embeddings

import (
	"crypto/rand"
	"errors"
	"slices"
)

// measurement holds the samples that have been embedded so far. It is kept after a
// failure, since a rate limit may never allow all of its requests in a row.
type measurement struct {
	// model has only its ID and Check until all samples are embedded.
	model *model
	// vectors holds the samples' vectors in their order, for each prefix.
	vectors map[string][][]float32
	// probes holds the vectors of probeTexts.
	probes [][]float32
}

// newMeasurement starts a measurement. check is the server's vector of checkText.
func newMeasurement(check []float32) *measurement {
	return &measurement{model: &model{Version: formatVersion, ID: rand.Text(), Check: check}, vectors: map[string][][]float32{}}
}

// measureModel finishes e.measurement, and returns its model.
func (e *embedder) measureModel() (*model, error) {
	samples := slices.Concat(sentenceSamples, wordSamples)
	asQueries, err := e.embedSamples(e.QueryPrefix, slices.Concat(samples, nonsenseSamples))
	if err != nil {
		return nil, err
	}
	asDocuments, err := e.embedSamples(e.DocumentPrefix, samples)
	if err != nil {
		return nil, err
	}
	m := e.measurement.model
	m.QueryMean, m.DocumentMean = mean(asQueries[:len(samples)]), mean(asDocuments)

	// The nonsense samples are short, and so is a search for one real word. The direction of
	// short real words is subtracted, so that such a search is not mistaken for nonsense.
	words := center(mean(asQueries[len(sentenceSamples):len(samples)]), m.QueryMean)
	m.Nonsense = center(mean(asQueries[len(samples):]), m.QueryMean)
	addScaled(m.Nonsense, words, -dot(m.Nonsense, words))
	normalize(m.Nonsense)
	return m, nil
}

// measureScripts returns the scripts that m cannot read.
func (e *embedder) measureScripts(m *model) ([]string, error) {
	more, err := e.embedAll(m, e.QueryPrefix, probeTexts()[len(e.measurement.probes):])
	e.measurement.probes = append(e.measurement.probes, more...)
	e.progressed = e.progressed || len(more) > 0
	if err != nil {
		return nil, err
	}
	return m.unreadScripts(e.measurement.probes), nil
}

// embedSamples returns the vectors of texts, and asks only for those that the measurement
// lacks. If both prefixes are the same, the second call therefore needs no request.
func (e *embedder) embedSamples(prefix string, texts []string) ([][]float32, error) {
	known := e.measurement.vectors
	if done := len(known[prefix]); done < len(texts) {
		more, err := e.embedAll(e.measurement.model, prefix, texts[done:])
		if at := slices.IndexFunc(more, isNil); at >= 0 {
			more, err = more[:at], errors.New("the server refuses a short sample text")
		}
		known[prefix] = append(known[prefix], more...)
		e.progressed = e.progressed || len(more) > 0
		if err != nil {
			return nil, err
		}
	}
	return known[prefix][:len(texts)], nil
}
