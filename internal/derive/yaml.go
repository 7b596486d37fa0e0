package derive

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/manifest"
)

var (
	frontMatter  = regexp.MustCompile(`(?s)\A---[ \t]*\r?\n(.*?)\r?\n---[ \t]*(?:\r?\n|\z)`)
	nameLine     = regexp.MustCompile(`(?m)^name[ \t]*:`)
	versionLine  = regexp.MustCompile(`\A["']?(?:openapi|swagger)["']?[ \t]*:[ \t]*["']?\d`)
	flowVersion  = regexp.MustCompile(`[{,\s]["']?(?:openapi|swagger)["']?\s*:\s*["']?\d`)
	startsAsJSON = regexp.MustCompile(`\A\{\s*"`)
	// preamble matches the comments, directives and start marker before a document's root.
	preamble         = regexp.MustCompile(`\A(?:\s|[#%].*|---)*`)
	versionDirective = regexp.MustCompile(`(?m)^%YAML[ \t]+1\.\d`)
	// bareDescription matches an unquoted description that contains a colon. That is not
	// valid YAML, but agents accept it in a skill.
	bareDescription = regexp.MustCompile(`(?m)^description:[ \t]+([^"'>|\s].*: .*)$`)
)

// readYAML reads a document that is not JSON. Almost any text is valid YAML, so it only
// parses text that looks like a SKILL.md or an OpenAPI file.
func readYAML(text []byte, at Location) (*Document, error) {
	const maxFrontMatter = 64 << 10
	if bytes.HasPrefix(text, []byte("<")) {
		return nil, ErrUnknown
	}
	if m := frontMatter.FindSubmatch(text[:min(len(text), maxFrontMatter)]); m != nil && nameLine.Match(m[1]) {
		fields, err := parseYAML(bareDescription.ReplaceAll(m[1], []byte("description: >-\n $1")))
		if err != nil {
			return nil, err
		}
		if e, ok := skillEntry(fields); ok {
			out := newDocument(Skill, e, at)
			out.Fingerprint = textFingerprint(text)
			return out, nil
		}
		return nil, ErrUnknown
	}
	if isOpenAPIYAML(text) {
		return readOpenAPIYAML(text, at)
	}
	return nil, ErrUnknown
}

// isOpenAPIYAML reports whether text that does not start with a brace names a version of OpenAPI.
func isOpenAPIYAML(text []byte) bool {
	if root := text[len(preamble.Find(text)):]; bytes.HasPrefix(root, []byte("{")) && flowVersion.Match(root) {
		return true
	}
	for line := range bytes.Lines(text) {
		// Testing the first byte avoids running the regular expression on most lines.
		if bytes.IndexByte([]byte(`os"'`), line[0]) >= 0 && versionLine.Match(line) {
			return true
		}
	}
	return false
}

// isFlowYAML reports whether text that starts with a brace is an OpenAPI file in YAML's
// flow style, and not broken JSON. A YAML parser would often accept broken JSON, but a
// client would not.
func isFlowYAML(text []byte, at Location) bool {
	namedYAML := manifest.ExpandType("openapi", at.Final) == manifest.TypeOpenAPIYAML
	return (namedYAML || !startsAsJSON.Match(text)) && flowVersion.Match(text)
}

func readOpenAPIYAML(text []byte, at Location) (*Document, error) {
	doc, err := parseYAML(withoutYAMLDirective(text))
	if err != nil {
		return nil, err
	}
	if doc.kind(at) != OpenAPI {
		return nil, ErrUnknown
	}
	return readOpenAPI(doc, manifest.TypeOpenAPIYAML, at), nil
}

// withoutYAMLDirective turns a %YAML 1.x directive into a comment. The parser understands
// the syntax of YAML 1.2, but rejects a document that declares that version.
func withoutYAMLDirective(text []byte) []byte {
	at := versionDirective.FindIndex(preamble.Find(text))
	if at == nil {
		return text
	}
	text = bytes.Clone(text)
	text[at[0]] = '#'
	return text
}

// parseYAML converts YAML to JSON, so that the same code can read both.
func parseYAML(text []byte) (object, error) { return new(converter).parse(text, rootDepth) }

func (c *converter) parse(text []byte, depth int) (object, error) {
	nodes := estimateNodes(text)
	if nodes > maxNodes {
		return nil, errors.New("the YAML is past the limit of 1.5 million values; serve it as JSON")
	}
	if nodes > maxNodes/4 {
		// The garbage collector lets the heap grow to twice its live size. Without this call,
		// this document's tree could still be in memory while the next one's is built.
		defer runtime.GC()
	}
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return nil, fmt.Errorf("not YAML: %w", err)
	}
	if len(root.Content) == 0 {
		return nil, ErrUnknown
	}
	c.value(root.Content[0], depth)
	if c.overLimit() {
		return nil, errors.New("the YAML's aliases expand it past the limit of 16 MiB")
	}
	return membersOf(gjson.Parse(c.out.String())), nil
}

// rootDepth is how many levels of YAML are converted. Apart from servers, the deepest value
// that is read is a tag of a shared path item: components, pathItems, name, method, tags, tag.
// Everything outside components needs one level less.
const rootDepth = 6

// maxNodes limits the parser's memory. It uses about 250 bytes for each node, and two
// bytes of text can make a node.
const maxNodes = 1_500_000

// estimateNodes returns an upper bound on a document's nodes, by counting the punctuation
// that can start one.
func estimateNodes(text []byte) (n int) {
	for mark, nodes := range map[string]int{": ": 2, ":\n": 2, ":\r": 2, ":\t": 2, "?": 2, ",": 2, "{": 2, "[": 1, "- ": 1, "-\n": 1, "-\r": 1, "-\t": 1} {
		n += nodes * bytes.Count(text, []byte(mark))
	}
	return n
}

// converter writes YAML as JSON. Every scalar becomes a string, exactly as it was written. A
// library's conversion would turn version 1.10 into 1.1, and refuse a repeated key.
type converter struct {
	// forSchemas keeps numbers and booleans as such, and converts all members to the same depth.
	forSchemas bool
	// inServers is set while a list of servers is converted.
	inServers bool
	out       bytes.Buffer
	// steps counts the merges with <<, which take time even if they write nothing.
	steps int
}

func (c *converter) overLimit() bool { return c.out.Len()+c.steps > MaxBytes }

func (c *converter) value(n *yaml.Node, depth int) {
	n = resolveAlias(n)
	switch {
	case c.overLimit():
	case c.forSchemas && n.Tag == "!!bool" && gjson.Valid(strings.ToLower(n.Value)):
		c.out.WriteString(strings.ToLower(n.Value))
	case c.forSchemas && (n.Tag == "!!int" || n.Tag == "!!float") && gjson.Valid(n.Value):
		c.out.WriteString(n.Value)
	case n.Kind == yaml.ScalarNode && n.Tag != "!!null":
		c.out.WriteString(jsondoc.Quote(n.Value))
	case n.Kind == yaml.SequenceNode && depth > 0:
		c.out.WriteByte('[')
		for _, item := range n.Content {
			c.writeComma()
			c.value(item, depth-1)
		}
		c.out.WriteByte(']')
	case n.Kind == yaml.MappingNode && depth > 0:
		c.out.WriteByte('{')
		c.members(n, depth, 0)
		c.out.WriteByte('}')
	default:
		c.out.WriteString("null")
	}
}

// members writes a mapping's own members before those that it merges with <<, because the
// first of two members with the same name is the one that is read.
func (c *converter) members(n *yaml.Node, depth, merges int) {
	const maxMerges = 8
	var merged []*yaml.Node
	for i := 0; n.Kind == yaml.MappingNode && i+1 < len(n.Content) && !c.overLimit(); i += 2 {
		key, value := n.Content[i], resolveAlias(n.Content[i+1])
		switch {
		case key.Tag != "!!merge":
			c.writeComma()
			c.out.WriteString(jsondoc.Quote(key.Value) + ":")
			c.member(key.Value, value, depth)
		case value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
			c.steps += 1 + len(value.Content)
		default:
			merged = append(merged, value)
			c.steps++
		}
	}
	for _, source := range merged {
		if merges < maxMerges {
			c.members(resolveAlias(source), depth, merges+1)
		}
	}
}

// member writes the value of a member of a mapping, as deep as it is read.
func (c *converter) member(name string, value *yaml.Node, depth int) {
	// The levels are the list, a server, its variables, and one of those.
	const serversDepth = 4
	switch {
	case c.forSchemas:
		c.value(value, depth-1)
	case name == "servers" && !c.inServers:
		c.inServers = true
		c.value(value, serversDepth)
		c.inServers = false
	case depth == rootDepth && name != "components":
		c.value(value, depth-2)
	default:
		c.value(value, depth-1)
	}
}

func (c *converter) writeComma() {
	if last := c.out.Bytes()[c.out.Len()-1]; last != '{' && last != '[' {
		c.out.WriteByte(',')
	}
}

func resolveAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
