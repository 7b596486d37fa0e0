package derive

import (
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/internal/jsondoc"
	"github.com/caddyard/caddy-ard/internal/mcpprobe"
)

const (
	maxVersion   = 255
	maxInputText = 300
)

// ReadConnection reads a server card or a server.json, which must be valid JSON. base is the URL that
// its relative addresses are resolved against. If it is nil, they are left out.
func ReadConnection(card gjson.Result, base *url.URL) Connection {
	return connectionOf(membersOf(card), cmp.Or(base, &url.URL{}))
}

func connectionOf(card object, base *url.URL) (c Connection) {
	info := membersOf(card["serverInfo"])
	c.Description = cmp.Or(shorten(card["description"].Str, maxInputText), shorten(info["description"].Str, maxInputText))
	// Beside serverInfo, version is that of the card's format.
	if version := cmp.Or(exactText(info["version"]), exactText(card["version"])); len(version) <= maxVersion {
		c.Version = version
	}
	// A remote or a package that is too large is left out, since a part of it would not work.
	room := MaxConnection
	fits := func(encoded []byte, err error) bool {
		if err != nil || len(encoded) >= room {
			return false
		}
		room -= len(encoded) + len(",")
		return true
	}
	at := Location{Path: base.Path, Final: base.String()}
	add := func(remote Transport) {
		isRepeat := slices.ContainsFunc(c.Remotes, func(r Transport) bool { return r.URL == remote.URL && r.Type == remote.Type })
		if remote.URL != "" && remote.Type != Stdio && !isRepeat && len(c.Remotes) < maxEndpoints && fits(json.Marshal(remote)) {
			c.Remotes = append(c.Remotes, remote)
		}
	}
	for _, item := range items(card["remotes"]) {
		add(readRemote(item, at))
	}
	// Older cards have one address. Their own url may be a home page.
	transport := membersOf(card["transport"])
	named, ref := cmp.Or(transport["type"].Str, card["transport"].Str), cmp.Or(transport["endpoint"].Str, transport["url"].Str, card["endpoint"].Str)
	if own := card["url"].Str; ref == "" && len(c.Remotes) == 0 && (named != "" || strings.HasSuffix(strings.TrimSuffix(own, "/"), "/mcp")) {
		ref = own
	}
	add(newRemote(named, ref, transport, at))

	if best := bestEndpoint(streamableEndpoints(card, at), base); best != "" {
		if i := slices.IndexFunc(c.Remotes, func(r Transport) bool { return r.URL == best && r.Type == StreamableHTTP }); i > 0 {
			c.Remotes = slices.Concat(c.Remotes[i:i+1], c.Remotes[:i], c.Remotes[i+1:])
		}
	}
	for _, item := range items(card["packages"]) {
		if p, ok := readPackage(item); ok && fits(json.Marshal(p)) {
			c.Packages = append(c.Packages, p)
		}
	}
	if card["authentication"].Get("required").Type == gjson.True {
		return c.WithLogin()
	}
	return c
}

// fieldsOf returns an object's members by their names in lower case and without underscores.
// Early versions of server.json spell them in snake case.
func fieldsOf(value gjson.Result) object {
	fields := object{}
	for name, member := range jsondoc.Members(value) {
		fields[strings.ToLower(strings.ReplaceAll(name, "_", ""))] = member
	}
	return fields
}

// exactText returns a string, a number or a boolean as it is written, in memory of its own.
func exactText(value gjson.Result) string {
	if value.Type == gjson.Number || value.IsBool() {
		return strings.Clone(value.Raw)
	}
	return strings.Clone(value.Str)
}

// transportType returns the standard name of a transport, or "" for an unknown one.
func transportType(named, ref string) string {
	switch named = strings.ToLower(named); {
	case strings.Contains(named, "streamable"):
		return StreamableHTTP
	case strings.Contains(named, "sse"), named == "" && mcpprobe.IsUsualSSEPath(ref):
		return SSE
	case named == Stdio, named == "" && ref == "":
		return Stdio
	case named == "", strings.Contains(named, "http"):
		return StreamableHTTP
	}
	return ""
}

var (
	webAddress = regexp.MustCompile(`^https?://[^\s\pC\pZ/?#@\\]+(?:[/?#][^\s\pC\pZ]*)?$`)
	sha256Hex  = regexp.MustCompile(`^[a-f0-9]{64}$`)
	// unescapeBraces undoes what resolving does to a variable in a path.
	unescapeBraces = strings.NewReplacer("%7B", "{", "%7D", "}")
)

func readRemote(item gjson.Result, at Location) Transport {
	fields := fieldsOf(item)
	return newRemote(cmp.Or(fields["type"].Str, fields["transporttype"].Str), serverURL(item), fields, at)
}

// newRemote returns a remote, which has no URL if no client could use it.
func newRemote(named, ref string, fields object, at Location) Transport {
	remote := Transport{Type: transportType(named, ref)}
	if ref = strings.TrimSpace(ref); remote.Type == "" || len(ref) > maxURL {
		return Transport{}
	}
	switch names := variable.FindAllString(ref, -1); {
	case len(names) == 0:
		remote.URL = cmp.Or(resolveEndpoints([]string{ref}, at)...)
	case strings.HasPrefix(ref, "/"):
		address, _ := at.resolve(ref)
		ref = unescapeBraces.Replace(address)
		fallthrough
	default:
		remote.URL, remote.Variables = strings.Clone(ref), map[string]Input{}
		defined := membersOf(fields["variables"])
		for _, name := range names {
			name = strings.Clone(name[1 : len(name)-1])
			v := readVariable(fieldsOf(defined[name]))
			v.IsRequired = true
			remote.Variables[name] = v
		}
	}
	if !webAddress.MatchString(remote.URL) {
		return Transport{}
	}
	remote.Headers = readNamed(fields["headers"])
	return remote
}

func readPackage(item gjson.Result) (p Package, ok bool) {
	fields := fieldsOf(item)
	p = Package{
		RegistryType:         cmp.Or(exactText(fields["registrytype"]), exactText(fields["registryname"])),
		Identifier:           cmp.Or(exactText(fields["identifier"]), exactText(fields["name"])),
		RegistryBaseURL:      exactText(fields["registrybaseurl"]),
		Version:              exactText(fields["version"]),
		FileSHA256:           strings.ToLower(exactText(fields["filesha256"])),
		RuntimeHint:          exactText(fields["runtimehint"]),
		RuntimeArguments:     readArguments(fields["runtimearguments"]),
		PackageArguments:     readArguments(fields["packagearguments"]),
		EnvironmentVariables: readNamed(fields["environmentvariables"]),
	}
	if p.Version == "latest" { // The schema forbids the word, and no version means the same.
		p.Version = ""
	}
	transport := fieldsOf(fields["transport"])
	address := exactText(transport["url"])
	if p.Transport.Type = transportType(cmp.Or(transport["type"].Str, fields["transport"].Str), address); p.Transport.Type != Stdio {
		p.Transport.URL, p.Transport.Headers = address, readNamed(transport["headers"])
	}
	_, err := url.Parse(p.RegistryBaseURL)
	return p, p.RegistryType != "" && p.Identifier != "" && len(p.Version) <= maxVersion &&
		(p.Transport.Type == Stdio || p.Transport.Type != "" && webAddress.MatchString(address)) &&
		(p.RegistryBaseURL == "" || err == nil && webAddress.MatchString(p.RegistryBaseURL)) &&
		(p.FileSHA256 == "" || sha256Hex.MatchString(p.FileSHA256))
}

// readNamed reads headers or environment variables.
func readNamed(list gjson.Result) (inputs []Input) {
	for _, item := range items(list) {
		if in := readInput(fieldsOf(item)); in.Name != "" {
			inputs = append(inputs, in)
		}
	}
	return inputs
}

func readArguments(list gjson.Result) (inputs []Input) {
	for _, item := range items(list) {
		fields := fieldsOf(item)
		in := readInput(fields)
		in.Type, in.ValueHint, in.IsRepeated = "named", shortText(fields["valuehint"]), fields["isrepeated"].Bool()
		if in.Name == "" || fields["type"].Str == "positional" {
			if in.Value = cmp.Or(in.Value, exactText(item)); in.Value == "" {
				in.ValueHint = cmp.Or(in.ValueHint, in.Name, "value")
			}
			in.Type, in.Name = "positional", ""
		}
		inputs = append(inputs, in)
	}
	return inputs
}

func readInput(fields object) Input {
	in := readVariable(fields)
	in.Name = exactText(fields["name"])
	for name, definition := range jsondoc.Members(fields["variables"]) {
		if in.Variables == nil {
			in.Variables = map[string]Input{}
		}
		if len(in.Variables) < maxItems {
			in.Variables[strings.Clone(name)] = readVariable(fieldsOf(definition))
		}
	}
	return in
}

func readVariable(fields object) Input {
	in := Input{
		Description: shorten(fields["description"].Str, maxInputText), Value: exactText(fields["value"]), Default: exactText(fields["default"]),
		IsRequired: fields["isrequired"].Bool(), IsSecret: fields["issecret"].Bool(),
	}
	for _, choice := range items(fields["choices"]) {
		in.Choices = append(in.Choices, exactText(choice))
	}
	return in
}

// RemotesAt returns the remote for a streamable HTTP endpoint, or none if that is no absolute URL.
func RemotesAt(endpoint string) []Transport {
	if len(endpoint) > maxURL || !webAddress.MatchString(endpoint) {
		return nil
	}
	return []Transport{{Type: StreamableHTTP, URL: endpoint}}
}

// SSEEndpoints returns the addresses that have no variables, and are only for the older SSE transport.
func (c Connection) SSEEndpoints() (addresses []string) {
	for _, remote := range c.Remotes {
		isAlsoStreamable := slices.ContainsFunc(c.Remotes, func(r Transport) bool { return r.URL == remote.URL && r.Type == StreamableHTTP })
		if remote.Type == SSE && len(remote.Variables) == 0 && !isAlsoStreamable {
			addresses = append(addresses, remote.URL)
		}
	}
	return addresses
}
