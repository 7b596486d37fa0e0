// Package directive reads Caddyfile blocks strictly: an unknown or repeated
// option or a wrong number of arguments is an error with its place and its fix.
package directive

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

// Option is a line that a block may have.
type Option struct {
	// Parse is called with the dispenser on the option's name.
	Parse   func() error
	Repeats bool
}

// Options holds a block's options by name.
type Options map[string]Option

// At puts a token's place in front of err, unless that is nil.
func At(token caddyfile.Token, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s:%d: %w", token.File, token.Line, err)
}

// Errorf returns an error at the dispenser's current token.
func Errorf(d *caddyfile.Dispenser, format string, args ...any) error {
	return At(d.Token(), fmt.Errorf(format, args...))
}

// Block reads the block that opens on the current line, if there is one.
func Block(d *caddyfile.Dispenser, blockName string, options Options) error {
	seen := map[string]int{}
	for nesting := d.Nesting(); d.NextBlock(nesting); {
		name := d.Val()
		option, known := options[name]
		if !known {
			return Errorf(d, "unknown option %q in %s; %s", name, blockName, suggest(name, slices.Sorted(maps.Keys(options))))
		}
		if line, repeated := seen[name]; repeated && !option.Repeats {
			return Errorf(d, "%s is already set on line %d; keep one of the two", name, line)
		}
		seen[name] = d.Line()
		if err := option.Parse(); err != nil {
			return err
		}
	}
	return nil
}

// suggest names the option that name is a variant of, and all the others.
func suggest(name string, known []string) string {
	fold := strings.NewReplacer("_", "", "-", "", "ies", "y", "s", "").Replace
	all := "the options are " + strings.Join(known, ", ")
	for _, option := range known {
		if fold(strings.ToLower(name)) == fold(option) {
			return fmt.Sprintf("did you mean %s? (%s)", option, all)
		}
	}
	return all
}

// Args reads exactly one argument for each target. A block may follow.
func Args(d *caddyfile.Dispenser, usage string, targets ...*string) error {
	name := d.Val()
	args := d.RemainingArgs()
	if len(args) != len(targets) {
		if len(args) > len(targets) && len(targets) > 0 {
			usage += ", with quotes around a value that has spaces"
		}
		return Errorf(d, "%s takes %s, not %d; write %s", name, count(len(targets)), len(args), usage)
	}
	for i, arg := range args {
		if arg == "" {
			return Errorf(d, "%s has an empty argument; write %s", name, usage)
		}
		*targets[i] = arg
	}
	return nil
}

func count(n int) string {
	if n == 1 {
		return "1 argument"
	}
	return fmt.Sprintf("%d arguments", n)
}

// Line is Args for an option that has no block.
func Line(d *caddyfile.Dispenser, usage string, targets ...*string) error {
	if err := Args(d, usage, targets...); err != nil {
		return err
	}
	return noBlock(d, usage)
}

// List reads the arguments of an option that has at least atLeast, and no block.
func List(d *caddyfile.Dispenser, usage string, atLeast int) ([]string, error) {
	name := d.Val()
	var args []string
	for d.NextArg() {
		if strings.Contains(d.Val(), ",") && !d.Token().Quoted() {
			return nil, Errorf(d, "%s has a comma in %q; put only spaces between values, and quotes around one that has a comma", name, d.Val())
		}
		args = append(args, d.Val())
	}
	if len(args) < atLeast {
		return nil, Errorf(d, "%s takes at least %s; write %s", name, count(atLeast), usage)
	}
	return args, noBlock(d, usage)
}

func noBlock(d *caddyfile.Dispenser, usage string) error {
	last := d.Token()
	if d.NextBlock(d.Nesting()) {
		return At(last, fmt.Errorf("no block may follow here; write %s", usage))
	}
	return nil
}
