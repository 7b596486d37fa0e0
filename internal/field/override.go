package field

import (
	"maps"
	"net/http"
	"slices"
)

// Overrides changes request headers for the handlers that follow, and puts
// them back afterwards for error routes and enclosing handlers.
type Overrides []override

type override struct {
	name   string
	before []string
}

// Set replaces the field with a canonical name, or with no values, removes it.
func (o *Overrides) Set(h http.Header, name string, values ...string) {
	if len(h[name]) == 0 && len(values) == 0 {
		return
	}
	*o = append(*o, override{name, h[name]})
	put(h, name, values)
}

// Undo reverts every Set.
func (o *Overrides) Undo(h http.Header) {
	for _, change := range slices.Backward(*o) {
		put(h, change.name, change.before)
	}
}

func put(h http.Header, name string, values []string) {
	if len(values) == 0 {
		delete(h, name)
	} else {
		h[name] = values
	}
}

// Reset makes h hold what a clone of it held earlier.
func Reset(h, earlier http.Header) {
	clear(h)
	maps.Copy(h, earlier)
}
