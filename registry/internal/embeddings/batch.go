package embeddings

import "slices"

// embedAll returns the vector of each text, or nil for one that the server refuses.
// With an error, it returns those of the batches that have succeeded.
func (e *embedder) embedAll(m *model, prefix string, texts []string) (all [][]float32, _ error) {
	for batch := range slices.Chunk(texts, maxInputs-1) {
		vectors, err := e.embedChecked(m, prefix, batch...)
		if mayBeCausedByInput(err) {
			vectors, err = e.embedOneByOne(m, prefix, batch)
		}
		if err != nil {
			return all, err
		}
		all = append(all, vectors...)
	}
	return all, nil
}

// embedOneByOne finds the texts that made a batch fail. They are usually too long for
// the model, so each is halved until the server takes it.
func (e *embedder) embedOneByOne(m *model, prefix string, texts []string) ([][]float32, error) {
	const minTextBytes = 50
	// If a request with only checkText fails too, the server is at fault and not the texts.
	if _, err := e.embedChecked(m, prefix); err != nil {
		return nil, err
	}
	all := make([][]float32, len(texts))
	for i, text := range texts {
		vectors, err := e.embedChecked(m, prefix, text)
		for mayBeCausedByInput(err) && len(text) >= 2*minTextBytes {
			text = shorten(text, len(text)/2)
			vectors, err = e.embedChecked(m, prefix, text)
		}
		if err == nil {
			all[i] = vectors[0]
		} else if !mayBeCausedByInput(err) {
			return nil, err
		}
	}
	return all, nil
}

// embedChecked embeds texts along with checkText, and returns errOtherModel if that
// text's vector has changed.
func (e *embedder) embedChecked(m *model, prefix string, texts ...string) ([][]float32, error) {
	var inputs []string
	for _, text := range texts {
		inputs = append(inputs, prefix+text)
	}
	vectors, err := e.client.embed(e.ctx, append(inputs, e.DocumentPrefix+checkText)...)
	if err != nil {
		return nil, err
	}
	if !m.matches(vectors[len(texts)]) {
		return nil, errOtherModel
	}
	return vectors[:len(texts)], nil
}
