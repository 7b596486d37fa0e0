package opensearch

import (
	"encoding/json"
	"math"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// maxToolHits is OpenSearch's default for index.max_inner_result_window.
const maxToolHits = 100

// inTool returns the full name of a field of a tool's document.
func inTool(field string) string { return toolsField + "." + field }

// toolDocuments returns the contents of toolsField, and what the tools add to the entry's termsField.
func toolDocuments(doc parsedCopy) (documents []object, terms []string) {
	having, totalLength := map[string]int{}, 0.0
	for _, tool := range doc.stored.tools() {
		counts, units := analyzer.Tool(doc.Name, tool)
		length := float64(units) / index.ToolUnit
		totalLength += min(length, index.MaxUsualLength)
		var names []string
		frequencies := make(map[string]float32, len(counts))
		for _, t := range counts {
			if strings.HasPrefix(t.Term, wholePrefix) {
				names = append(names, t.Term)
			} else {
				frequencies[t.Term] = frequency(float64(t.Count)/index.ToolUnit, length)
				having[t.Term]++
			}
		}
		terms = append(terms, names...)
		tool.Parameters = ""
		shown, _ := json.Marshal(tool) // It holds only strings.
		documents = append(documents, object{termsField: names, frequenciesField: frequencies, shownField: string(shown)})
	}
	for term, n := range having {
		terms = toolsWith(term).appendValue(terms, n)
	}
	return documents, toolLengths.appendValue(toolCount.appendValue(terms, len(documents)), int(math.Round(totalLength)))
}

// bestTool returns the query whose score is the highest that one of an entry's tools has for another
// query. innerHits, unless it is nil, asks for the tools.
func bestTool(query, innerHits object) object {
	nested := object{"path": toolsField, "query": query, "score_mode": "max", "ignore_unmapped": true}
	if innerHits != nil {
		nested["inner_hits"] = innerHits
	}
	return object{"nested": nested}
}

// namedBonus is above any tool's own relevance, so it both puts a named tool first and shows that it is one.
const namedBonus = 2

// toolsQuery returns the query that gives each entry its best tools as inner hits, and adds nothing to its score.
func (r ranking) toolsQuery(limit int) object {
	clauses := append(r.tools.clauses(inTool(frequenciesField), r.terms), constantScore(equals(inTool(termsField), r.name), namedBonus))
	innerHits := object{"size": min(limit, maxToolHits), "_source": false, "stored_fields": []string{inTool(shownField)}}
	return constantScore(bestTool(sumOf(clauses...), innerHits), 0)
}

// toolHits reads the inner hits of toolsQuery, from an entry that entryQuery has scored. relevance is that of the whole entry.
func toolHits(entry gjson.Result, relevance float32) (tools []index.ToolHit, _ error) {
	for _, found := range entry.Get("inner_hits." + toolsField + ".hits.hits").Array() {
		var tool index.ToolHit
		if json.Unmarshal([]byte(found.Get("fields."+gjson.Escape(inTool(shownField))+".0").Str), &tool.Tool) != nil {
			return nil, errMalformed
		}
		own := found.Get("_score").Num
		tool.Relevance = index.ToolRelevance(float32(math.Mod(own, namedBonus)), float32(entry.Get("_score").Num))
		if own >= namedBonus {
			tool.Relevance = index.Named(tool.Relevance)
		}
		tool.Relevance = min(tool.Relevance, relevance) // OpenSearch may round differently.
		tools = append(tools, tool)
	}
	return tools, nil
}
