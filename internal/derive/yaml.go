package derive

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"runtime"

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
	// The preamble is the comments, directives and start marker before a document's root.
	preamble         = regexp.MustCompile(`\A(?:\s|[#%].*|---)*`)
	versionDirective = regexp.MustCompile(`(?m)^%YAML[ \t]+1\.\d`)
	// A colon in an unquoted description is not YAML, but agents read such skills.
	bareDescription = regexp.MustCompile(`(?m)^description:[ \t]+([^"'>|\s].*: .*)$`)
)

// readYAML reads what is not JSON. Nearly any text is valid YAML, so only text
// that has the marks of a known document is parsed.
func readYAML(text []byte, at Location) (*Document, error) {
	const maxFrontMatter = 64 << 10
	if bytes.HasPrefix(text, []byte("<")) {
		return nil, ErrUnknown
	}
	if m := frontMatter.FindSubmatch(text[:min(len(text), maxFrontMatter)]); m != nil && nameLine.Match(m[1]) {
		about, err := parseYAML(bareDescription.ReplaceAll(m[1], []byte("description: >-\n $1")))
		if err != nil {
			return nil, err
		}
		if e, ok := skill(about); ok {
			out := single(Skill, e, at)
			out.Fingerprint = textFingerprint(text)
			return out, nil
		}
		return nil, ErrUnknown
	}
	if root := text[len(preamble.Find(text)):]; bytes.HasPrefix(root, []byte("{")) && flowVersion.Match(root) {
		return readOpenAPIYAML(text, at)
	}
	for line := range bytes.Lines(text) {
		if bytes.IndexByte([]byte(`os"'`), line[0]) >= 0 && versionLine.Match(line) {
			return readOpenAPIYAML(text, at)
		}
	}
	return nil, ErrUnknown
}

// isFlowYAML tells an OpenAPI file that is one flow mapping from broken JSON,
// which a YAML parser would often accept and a client would not.
func isFlowYAML(text []byte, at Location) bool {
	namedYAML := manifest.ExpandType("openapi", at.Final) == manifest.TypeOpenAPIYAML
	return (namedYAML || !startsAsJSON.Match(text)) && flowVersion.Match(text)
}

func readOpenAPIYAML(text []byte, at Location) (*Document, error) {
	doc, err := parseYAML(withoutVersion(text))
	if err != nil {
		return nil, err
	}
	if doc.kind(at) != OpenAPI {
		return nil, ErrUnknown
	}
	return openAPI(doc, manifest.TypeOpenAPIYAML, at), nil
}

// withoutVersion turns a %YAML 1.x directive into a comment. The parser reads
// the syntax of YAML 1.2, but refuses a document that says it is written in it.
func withoutVersion(text []byte) []byte {
	at := versionDirective.FindIndex(preamble.Find(text))
	if at == nil {
		return text
	}
	text = bytes.Clone(text)
	text[at[0]] = '#'
	return text
}

// parseYAML gives YAML the shape that the readers of JSON expect.
func parseYAML(text []byte) (object, error) {
	nodes := mostNodes(text)
	if nodes > maxNodes {
		return nil, errors.New("the YAML is past the limit of 1.5 million values; serve it as JSON")
	}
	if nodes > maxNodes/4 {
		// The collector lets the heap grow to twice what it last found in use. Left
		// to itself, it would keep this tree while the next document's is built.
		defer runtime.GC()
	}
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return nil, fmt.Errorf("not YAML: %w", err)
	}
	if len(root.Content) == 0 {
		return nil, ErrUnknown
	}
	var c converter
	c.value(root.Content[0], rootDepth)
	if c.spent() {
		return nil, errors.New("the YAML's aliases expand it past the limit of 16 MiB")
	}
	return index(gjson.Parse(c.out.String())), nil
}

// rootDepth reaches the deepest thing read, which is a tag in a shared path item:
// components, pathItems, name, method, tags, tag. The rest needs one level less.
const rootDepth = 6

// maxNodes bounds the parser's memory: it takes some 250 bytes for each node,
// which two bytes of text can make.
const maxNodes = 1_500_000

// mostNodes estimates a document's nodes from above, by the marks that start one.
func mostNodes(text []byte) (n int) {
	for mark, nodes := range map[string]int{": ": 2, ":\n": 2, ":\r": 2, ":\t": 2, "?": 2, ",": 2, "{": 2, "[": 1, "- ": 1, "-\n": 1, "-\r": 1, "-\t": 1} {
		n += nodes * bytes.Count(text, []byte(mark))
	}
	return n
}

// converter writes YAML as JSON in which every scalar is a string as written.
type converter struct {
	out   bytes.Buffer
	steps int
}

func (c *converter) spent() bool { return c.out.Len()+c.steps > MaxBytes }

func (c *converter) value(n *yaml.Node, depth int) {
	switch n = follow(n); {
	case c.spent():
	case n.Kind == yaml.ScalarNode && n.Tag != "!!null":
		c.out.WriteString(jsondoc.Quote(n.Value))
	case n.Kind == yaml.SequenceNode && depth > 0:
		c.out.WriteByte('[')
		for _, item := range n.Content {
			c.separate()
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

// members writes a mapping's own members and then the merged ones (<<), since
// the first of two names counts.
func (c *converter) members(n *yaml.Node, depth, merges int) {
	const maxMerges = 8
	var merged []*yaml.Node
	for i := 0; n.Kind == yaml.MappingNode && i+1 < len(n.Content) && !c.spent(); i += 2 {
		key, value := n.Content[i], follow(n.Content[i+1])
		switch {
		case key.Tag != "!!merge":
			c.separate()
			c.out.WriteString(jsondoc.Quote(key.Value) + ":")
			if depth == rootDepth && key.Value != "components" {
				c.value(value, depth-2)
			} else {
				c.value(value, depth-1)
			}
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
			c.members(follow(source), depth, merges+1)
		}
	}
}

func (c *converter) separate() {
	if last := c.out.Bytes()[c.out.Len()-1]; last != '{' && last != '[' {
		c.out.WriteByte(',')
	}
}

func follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
