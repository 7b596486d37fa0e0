package directive

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddyard/caddy-ard/internal/web"
)

// HeaderRules says what the values of a header option may be. The zero value allows the least.
type HeaderRules struct{ MayBeEmpty, MayHaveHost bool }

// Option returns the option "header <name> <value>", which may repeat. A value with {env.*} is
// left to Expand, because the adapter may run with different environment variables.
func (r HeaderRules) Option(d *caddyfile.Dispenser, into *http.Header) Option {
	return Option{Repeats: true, Parse: func() error {
		var name, value string
		if err := Line(d, "header <name> <value>", &name, &value); err != nil {
			return err
		}
		if *into == nil {
			*into = http.Header{}
		}
		into.Add(name, value)
		if HasEnv(value) {
			return nil
		}
		_, err := r.expand(name, value)
		return At(d.Token(), err)
	}}
}

// Expand resolves, trims and checks each value. Its errors repeat none of them.
func (r HeaderRules) Expand(written http.Header) (http.Header, error) {
	header := http.Header{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(written)) {
		for _, text := range written[name] {
			value, err := r.expand(name, text)
			header.Add(name, value)
			errs = append(errs, err)
		}
	}
	return header, errors.Join(errs...)
}

func (r HeaderRules) expand(name, written string) (string, error) {
	if before, _, hasColon := strings.Cut(name, ":"); hasColon { // What follows may be a secret.
		return "", web.CheckHeader(before+":", "")
	}
	value, err := Expand(written)
	switch value = strings.TrimSpace(value); {
	case err != nil:
		return "", fmt.Errorf("header %q: %w", name, err)
	case value == "" && !r.MayBeEmpty:
		return "", fmt.Errorf("header %q is empty; give it a value, or remove the line", name)
	case HasHost(value) && !r.MayHaveHost:
		return "", fmt.Errorf("header %q: {host} is not available here; write the value out, or use {env.*}", name)
	}
	return value, web.CheckHeader(name, value)
}
