package mcpname

import (
	"slices"
	"strings"
	"testing"
)

func TestIdentifier(t *testing.T) {
	for name, want := range map[string]string{
		"com.example/tides":                       "urn:air:example.com:tides",
		"io.github.Foo/Bar_2.x":                   "urn:air:foo.github.io:Bar_2.x",
		"intranet/wiki":                           "urn:air:intranet:wiki",
		"com.example/a--b":                        "urn:air:example.com:a--b",
		"com..example/tides":                      "",
		".com.example/tides":                      "",
		"com.-example/tides":                      "",
		"com.ex_ample/tides":                      "",
		"com.example/a/b":                         "",
		"com.example/a:b":                         "",
		"com.example/":                            "",
		"com.example/tides\n":                     "",
		"com.example/" + strings.Repeat("a", 189): "",
	} {
		if got, ok := Identifier(name); got != want || ok != (want != "") {
			t.Errorf("Identifier(%q) = %q, %t; want %q", name, got, ok, want)
		}
	}
}

func TestName(t *testing.T) {
	for identifier, want := range map[string]string{
		"urn:air:example.com:tides":                       "com.example/tides",
		"urn:air:example.com:Tide_tables.v2":              "com.example/Tide_tables.v2",
		"urn:air:example.com:tides:mcp":                   "com.example/tides--mcp",
		"urn:air:example.com:tides--mcp":                  "com.example/tides--mcp",
		"urn:air:example.com:sea:tides:mcp":               "com.example/sea--tides--mcp",
		"urn:air:example.com:@sea/tides%20x":              "com.example/_40sea_2Ftides_2520x",
		"urn:air:xn--bcher-kva.example:shop:mcp":          "example.xn--bcher-kva/shop--mcp",
		"urn:air:localhost:mcp":                           "localhost/mcp",
		"urn:air:127.0.0.1:mcp":                           "1.0.0.127/mcp",
		"urn:air:example.com:a--b:mcp":                    "",
		"urn:air:example.com:" + strings.Repeat("a", 189): "",
		"urn:air:example.com":                             "",
	} {
		got, ok := Name(identifier)
		if got != want || ok != (want != "") || ok && !slices.Contains(Identifiers(got), identifier) {
			t.Errorf("Name(%q) = %q, %t, which stands for %q; want %q", identifier, got, ok, Identifiers(got), want)
		}
	}
}
