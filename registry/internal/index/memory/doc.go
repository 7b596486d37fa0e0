package memory

import (
	"encoding/binary"

	"github.com/klauspost/compress/s2"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// doc is an entry with its tools. Once queries can see a doc, it never changes.
type doc struct {
	content
	// toolIDs has an item for each tool, in the entry's order.
	toolIDs []toolID
}

// content is what Replace was given for an entry.
type content struct {
	index.Doc
	// tools holds the texts of all tools, each after its length. parameters holds their Parameters
	// in the same way, but compressed, since no query reads them.
	tools, parameters string
}

func newDoc(source string, e index.Entry) *doc {
	d := &doc{content: content{Doc: *index.NewDoc(source, e)}}
	if len(e.Tools) == 0 {
		return d
	}
	var tools, parameters []byte
	for _, t := range e.Tools {
		tools, parameters = appendTexts(tools, t.Name, t.Description, t.Method, t.Path), appendTexts(parameters, t.Parameters)
	}
	d.tools, d.parameters, d.toolIDs = string(tools), string(s2.EncodeBetter(nil, parameters)), make([]toolID, len(e.Tools))
	return d
}

// indexed returns the content without the status, which can change while the doc keeps its ID and its terms.
func (c content) indexed() content {
	c.State, c.Endpoint = "", ""
	return c
}

// shownTools returns the doc's tools without their Parameters.
func (d *doc) shownTools() []index.Tool {
	tools, rest := make([]index.Tool, len(d.toolIDs)), d.tools
	for i := range tools {
		t := &tools[i]
		rest = cutTexts(rest, &t.Name, &t.Description, &t.Method, &t.Path)
	}
	return tools
}

// allTools returns the doc's tools whole.
func (d *doc) allTools() []index.Tool {
	tools := d.shownTools()
	if len(tools) == 0 {
		return nil
	}
	parameters, err := s2.Decode(nil, []byte(d.parameters))
	if err != nil {
		panic(err) // Only newDoc writes them.
	}
	rest := string(parameters)
	for i := range tools {
		rest = cutTexts(rest, &tools[i].Parameters)
	}
	return tools
}

func (d *doc) toolCount() int { return len(d.toolIDs) }

func appendTexts(packed []byte, texts ...string) []byte {
	for _, text := range texts {
		packed = append(binary.AppendUvarint(packed, uint64(len(text))), text...)
	}
	return packed
}

// cutTexts reads what appendTexts has written, and returns the rest.
func cutTexts(packed string, texts ...*string) string {
	for _, text := range texts {
		length, n := binary.Uvarint([]byte(packed[:min(len(packed), binary.MaxVarintLen64)]))
		*text, packed = packed[n:][:length], packed[n:][length:]
	}
	return packed
}
