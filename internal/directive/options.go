package directive

import (
	"math"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/dustin/go-humanize"
)

// Module is an HTTP handler that can be configured in a Caddyfile.
type Module interface {
	caddyhttp.MiddlewareHandler
	caddyfile.Unmarshaler
}

// Handler returns the parse function for a handler's directive. Unlike
// httpcaddyfile.RegisterHandlerDirective, it does not accept a path matcher. With one,
// "ard /etc/ard.json" would load without an error and silently do nothing.
func Handler(newModule func() Module) httpcaddyfile.UnmarshalFunc {
	return func(h httpcaddyfile.Helper) ([]httpcaddyfile.ConfigValue, error) {
		h.Next()
		var matchers caddy.ModuleMap
		if h.NextArg() && !strings.HasPrefix(h.Val(), "/") {
			h.Prev()
			var err error
			if matchers, err = h.ExtractMatcherSet(); err != nil {
				return nil, At(h.Token(), err)
			}
		}
		h.Reset()
		handler := newModule()
		if err := handler.UnmarshalCaddyfile(h.Dispenser); err != nil {
			return nil, err
		}
		return h.NewRoute(matchers, handler), nil
	}
}

// Off returns an option whose only argument is "off". byDefault says what happens without
// the option, and completes the sentence "remove the line to ...".
func Off(d *caddyfile.Dispenser, name, byDefault string, into **bool) Option {
	return Option{Parse: func() error {
		var value string
		if err := Line(d, name+" off", &value); err != nil {
			return err
		}
		if value != "off" {
			return Errorf(d, "%s %q is unknown; write %[1]s off, or remove the line to %[3]s", name, value, byDefault)
		}
		*into = new(false)
		return nil
	}}
}

// Flag returns an option that has no argument, and is off unless it is written.
func Flag(d *caddyfile.Dispenser, name string, into *bool) Option {
	return Option{Parse: func() error {
		*into = true
		return Line(d, name+" alone to turn it on, or remove the line")
	}}
}

// Duration parses an option whose only argument is a positive duration.
func Duration(d *caddyfile.Dispenser, into *caddy.Duration) error {
	name := d.Val()
	var text string
	if err := Line(d, name+" <duration>", &text); err != nil {
		return err
	}
	duration, err := caddy.ParseDuration(text)
	if err != nil || duration <= 0 {
		return Errorf(d, "%s %q is not a positive duration; write one such as 30s or 5m", name, text)
	}
	*into = caddy.Duration(duration)
	return nil
}

// Size parses an option whose only argument is a positive number of bytes.
func Size(d *caddyfile.Dispenser, into *int64) error {
	name := d.Val()
	var text string
	if err := Line(d, name+" <size>", &text); err != nil {
		return err
	}
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt64 {
		return Errorf(d, "%s %q is not a positive size; write one such as 512MiB or 2GiB", name, text)
	}
	*into = int64(size)
	return nil
}
