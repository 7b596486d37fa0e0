package searchpage

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyard/caddy-ard/internal/derive"
	"github.com/caddyard/caddy-ard/registry/internal/api"
)

var (
	packageName  = regexp.MustCompile(`^[@\w][\w@.:/+-]*$`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	// Clients replace this with a value of the user's, however it was quoted for the shell.
	clientVariable = regexp.MustCompile(`\$[{\w]`)
)

// packageWay says how to run a package. One that cannot be written safely is only named.
func packageWay(name string, p derive.Package) way {
	w := way{Package: api.Shorten(p.RegistryType, maxLabel) + " package " + api.Shorten(p.Identifier, maxSummary), NeedsCredentials: p.NeedsCredentials()}
	if p.RegistryType == "mcpb" {
		w.Package, w.Download = "MCP bundle", endpointURL(p.Identifier)
	}
	w.addSettings("environment variable", p.EnvironmentVariables...)
	var env []string
	for _, in := range p.EnvironmentVariables {
		if value, isWanted := w.valueOf(in); isWanted {
			if !variableName.MatchString(in.Name) {
				return w
			}
			env = append(env, in.Name+"="+value)
		}
	}
	words, env := runner(p, env, w.arguments(p.RuntimeArguments), w.arguments(p.PackageArguments))
	if words == nil {
		return w
	}
	if w.Run = commandLine(words...); len(env) > 0 {
		w.Run = commandLine(slices.Concat([]string{"env"}, env, words)...)
	}
	if w.Run == "" {
		return w
	}
	if p.Transport.Type != derive.Stdio {
		w.Endpoint, w.IsSSE = endpointURL(p.Transport.URL), p.Transport.Type == derive.SSE
		w.addSettings("header", p.Transport.Headers...)
		return w
	}
	if slices.ContainsFunc(slices.Concat(env, words), clientVariable.MatchString) {
		return w
	}

	flags := eachAfter("--env", env)
	w.addCommand("Claude Code", slices.Concat([]string{"claude", "mcp", "add", name}, flags, []string{"--"}, words)...)
	w.addCommand("Codex", slices.Concat([]string{"codex", "mcp", "add", name}, flags, []string{"--"}, words)...)
	if survivesGemini(env, words) {
		w.addCommand("Gemini CLI", slices.Concat([]string{"gemini", "mcp", "add", "--scope", "user"}, flags, []string{name, words[0], "--"}, words[1:])...)
	}
	config := clientConfig{Name: name, Type: derive.Stdio, Command: words[0], Args: words[1:], Env: map[string]string{}}
	for _, pair := range env {
		variable, value, _ := strings.Cut(pair, "=")
		config.Env[variable] = value
	}
	w.addEditors(config)
	return w
}

// survivesGemini reports whether Gemini CLI stores a command as it is given. It cuts the value of
// a variable at an equals sign, and rewrites an argument such as 1.10 as a number.
func survivesGemini(env, words []string) bool {
	return !slices.ContainsFunc(env, func(pair string) bool { return strings.Count(pair, "=") > 1 }) &&
		!slices.ContainsFunc(words, func(word string) bool {
			number, err := strconv.ParseFloat(word, 64)
			return err == nil && strconv.FormatFloat(number, 'f', -1, 64) != word
		})
}

// runner returns the words that run a package, or nil, and the environment that they need. The
// program follows from the package's type alone, since a runtimeHint may be any command.
func runner(p derive.Package, env, options, arguments []string) (words, _ []string) {
	base := strings.TrimRight(endpointURL(p.RegistryBaseURL), "/")
	// The default registry may have a stranger's package of the same name.
	from := func(flag, suffix string) []string {
		if base == "" {
			return nil
		}
		return []string{flag, strings.TrimSuffix(base, suffix) + suffix}
	}
	versioned := p.Identifier
	if p.Version != "" {
		versioned += "@" + p.Version
	}
	if !packageName.MatchString(p.Identifier) || !packageName.MatchString(versioned) || base == "" && p.RegistryBaseURL != "" {
		return nil, nil
	}
	switch p.RegistryType {
	case "npm":
		return slices.Concat([]string{"npx", "-y"}, from("--registry", ""), options, []string{versioned}, arguments), env
	case "pypi":
		return slices.Concat([]string{"uvx"}, from("--default-index", "/simple"), options, []string{versioned}, arguments), env
	case "nuget":
		return slices.Concat([]string{"dnx"}, options, []string{versioned, "--yes"}, from("--source", "/v3/index.json"), []string{"--"}, arguments), env
	case "oci":
		image := p.Identifier
		if _, host, _ := strings.Cut(base, "://"); host != "" && !strings.HasPrefix(image, host+"/") {
			image = host + "/" + image
		}
		if p.Version != "" && !strings.ContainsAny(image[strings.LastIndex(image, "/")+1:], ":@") {
			image += ":" + p.Version
		}
		if !packageName.MatchString(image) {
			return nil, nil
		}
		if len(options) > 0 && options[0] == "run" {
			options = options[1:]
		}
		return slices.Concat([]string{"docker", "run", "-i", "--rm"}, eachAfter("-e", env), options, []string{image}, arguments), nil
	}
	return nil, nil
}

func eachAfter(flag string, values []string) (words []string) {
	for _, value := range values {
		words = append(words, flag, value)
	}
	return words
}

// valueOf returns an input's text, or a blank to fill in. An optional input without a whole value is not wanted.
func (w *way) valueOf(in derive.Input) (value string, isWanted bool) {
	value, isComplete := in.Text()
	if !isComplete && !in.IsRequired && in.Value == "" {
		return "", false
	}
	w.HasBlanks = w.HasBlanks || !isComplete
	return cmp.Or(value, "{"+cmp.Or(in.ValueHint, strings.TrimLeft(in.Name, "-"), "value")+"}"), true
}

func (w *way) arguments(inputs []derive.Input) (words []string) {
	for _, in := range inputs {
		if _, isComplete := in.Text(); !isComplete {
			w.addSettings("argument", in)
		}
		value, isWanted := w.valueOf(in)
		switch {
		case !isWanted:
		case in.Type == "named":
			words = append(words, in.Name, value)
		default:
			words = append(words, value)
		}
	}
	return words
}
