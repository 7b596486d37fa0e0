package searchpage

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/caddyard/caddy-ard/internal/derive"
)

func TestAServersNameIsPlainAndStartsWithItsPublisher(t *testing.T) {
	for identifier, want := range map[string]string{
		"urn:air:www.shop.co.uk:Orders_v2":                  "shop-orders-v2",
		"urn:air:ann.github.io:--help":                      "ann-help",
		"urn:air:shop.example:" + strings.Repeat("a", 1000): "shop-" + strings.Repeat("a", 35),
		"$(-)": "server",
	} {
		if got := nameFor(identifier); got != want {
			t.Errorf("%.50s is named %q, want %q", identifier, got, want)
		}
	}
}

func TestAnEndpointIsAPlainWebAddress(t *testing.T) {
	for address, want := range map[string]string{
		"http://[::1]:80/a%20b?c=d&e": "http://[::1]:80/a%20b?c=d&e", "https://{team}.shop.example/mcp": "https://{team}.shop.example/mcp",
		"https://shop.example/?k=${env:KEY}&j=$KEY": "https://shop.example/?k=%24{env:KEY}&j=%24KEY", "https://shop.example/a 'é'": "https://shop.example/a%20%27%C3%A9%27",
		"javascript:alert(1)": "", "file:///etc": "", "/mcp": "", "--help": "", "https://ann@shop.example": "", "https://$HOME.example": "",
		"https://shop.example/\u202e": "", "https://shop.example/\n": "",
	} {
		if got := endpointURL(address); got != want {
			t.Errorf("%q gives %q, want %q", address, got, want)
		}
	}
}

func TestTheLinksHoldTheConfiguration(t *testing.T) {
	w := remoteWay("shop", derive.Transport{Type: derive.SSE, URL: "https://shop.example/a+b?c=%22#~~~"})
	forVSCode, err := url.PathUnescape(strings.TrimPrefix(string(w.Links[0].URL), "vscode:mcp/install?"))
	if want := `{"name":"shop","type":"sse","url":"https://shop.example/a+b?c=%22#~~~"}`; forVSCode != want || err != nil {
		t.Errorf("VS Code gets %s (%v)", forVSCode, err)
	}
	link, err := url.Parse(string(w.Links[1].URL))
	if err != nil {
		t.Fatal(err)
	}
	if forCursor, err := base64.StdEncoding.DecodeString(link.Query().Get("config")); string(forCursor) != `{"url":"https://shop.example/a+b?c=%22#~~~"}` || err != nil {
		t.Errorf("Cursor gets %s (%v)", forCursor, err)
	}
	for _, c := range w.Commands {
		if !strings.Contains(c.Line, "sse") {
			t.Errorf("%s is not for SSE", c.Line)
		}
	}
}

func TestHowAPackageIsRun(t *testing.T) {
	key := []derive.Input{{Name: "KEY", IsRequired: true, IsSecret: true}, {Name: "OPTIONAL"}}
	for _, c := range []struct {
		derive.Package
		want string
	}{
		{derive.Package{RegistryType: "npm", Identifier: "a", Version: "1", RuntimeHint: "rm", EnvironmentVariables: key}, "env 'KEY={KEY}' npx -y a@1"},
		{derive.Package{RegistryType: "npm", Identifier: "a", RegistryBaseURL: "https://npm.example/"}, "npx -y --registry https://npm.example a"},
		{derive.Package{RegistryType: "pypi", Identifier: "a", Version: "1", RegistryBaseURL: "https://py.example"}, "uvx --default-index https://py.example/simple a@1"},
		{derive.Package{RegistryType: "oci", Identifier: "images.example:5000/a", Version: "1", EnvironmentVariables: key}, "docker run -i --rm -e 'KEY={KEY}' images.example:5000/a:1"},
		{derive.Package{RegistryType: "oci", Identifier: "a:2", Version: "1"}, "docker run -i --rm a:2"},
		{derive.Package{RegistryType: "nuget", Identifier: "A", Version: "1", PackageArguments: []derive.Input{{ValueHint: "folder", IsRequired: true}}}, "dnx A@1 --yes -- '{folder}'"},
		{derive.Package{RegistryType: "npm", Identifier: "--call=a"}, ""},
		{derive.Package{RegistryType: "npm", Identifier: "a", RegistryBaseURL: "ftp://npm.example"}, ""},
		{derive.Package{RegistryType: "npm", Identifier: "a", PackageArguments: []derive.Input{{Value: "b\nc"}}}, ""},
		{derive.Package{RegistryType: "npm", Identifier: "a", PackageArguments: []derive.Input{{Value: "\u2066b"}}}, ""},
		{derive.Package{RegistryType: "npm", Identifier: "a", EnvironmentVariables: []derive.Input{{Name: "-S", Value: "b"}}}, ""},
		{derive.Package{RegistryType: "other", Identifier: "a"}, ""},
	} {
		c.Transport.Type = derive.Stdio
		w := packageWay("shop", c.Package)
		if w.Run != c.want || (len(w.Commands) > 0) != (c.want != "") || (len(w.Links) > 0) != (c.want != "" && !strings.Contains(c.want, "{")) {
			t.Errorf("%+v gives %+v, want %q", c.Package, w, c.want)
		}
	}
}

func TestGeminiGetsNoCommandThatItWouldChange(t *testing.T) {
	for value, want := range map[string]bool{"8080": true, "1.10": false, "a=b": false} {
		inputs := []derive.Input{{Name: "A", Value: value}}
		w := packageWay("shop", derive.Package{
			RegistryType: "npm", Identifier: "a", Transport: derive.Transport{Type: derive.Stdio}, EnvironmentVariables: inputs, PackageArguments: inputs,
		})
		if got := slices.ContainsFunc(w.Commands, func(c command) bool { return c.Client == "Gemini CLI" }); got != want {
			t.Errorf("%s gives %+v", value, w.Commands)
		}
	}
}

func TestAHeaderWithAKnownValueIsInEveryCommand(t *testing.T) {
	w := remoteWay("shop", derive.Transport{URL: "https://shop.example", Headers: []derive.Input{
		{Name: "X-Zone", Default: "north sea", IsRequired: true}, {Name: "X-Optional", Default: "a"},
		{Name: "X-Secret", Value: "a", IsSecret: true}, {Name: "X-Home", Value: "$HOME"}, {Name: "--scope", Value: "a"},
	}})
	want := []command{
		{"Claude Code", "claude mcp add --transport http shop https://shop.example --header 'X-Zone: north sea'"},
		{"Gemini CLI", "gemini mcp add --transport http shop https://shop.example --scope user --header 'X-Zone: north sea'"},
		{"VS Code", `code --add-mcp '{"name":"shop","type":"http","url":"https://shop.example","headers":{"X-Zone":"north sea"}}'`},
	}
	if !slices.Equal(w.Commands, want) || !w.HasHeaders {
		t.Errorf("got %+v", w)
	}
}

func TestNoClientGetsAPackagesTextThatItWouldExpand(t *testing.T) {
	for _, value := range []string{"$KEY", "a${env:KEY}", "${command:quit}"} {
		inputs := []derive.Input{{Name: "A", Value: value}}
		for _, p := range []derive.Package{{EnvironmentVariables: inputs}, {PackageArguments: inputs}, {RuntimeArguments: inputs}} {
			for _, p.RegistryType = range []string{"npm", "oci"} {
				p.Identifier, p.Transport.Type = "a", derive.Stdio
				if w := packageWay("shop", p); !strings.Contains(w.Run, value+"'") || len(w.Commands)+len(w.Links) > 0 {
					t.Errorf("%+v gives %+v", p, w)
				}
			}
		}
	}
}
