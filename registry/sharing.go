package registry

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/caddyserver/caddy/v2"
)

var errSharedSubmissions = errors.New("two registries have submit and no id, so a submission to one would show in both; " +
	"give one an id of its own, or write id default in both to share the submissions")

func (h *Handler) submitsWithoutID() bool { return h.Submit != nil && h.ID == "" }

// checkSharedSubmissions refuses two registries that would share their submissions by accident.
// isSame has the last word on whether two handlers come from one block.
func checkSharedSubmissions(handlers []*Handler, isSame func(a, b *Handler) bool) error {
	handlers = slices.DeleteFunc(slices.Clone(handlers), func(h *Handler) bool { return !h.submitsWithoutID() })
	for i, a := range handlers {
		if slices.ContainsFunc(handlers[:i], func(b *Handler) bool { return !isSame(a, b) }) {
			return errSharedSubmissions
		}
	}
	return nil
}

// mayBeOneBlock reports whether two handlers look as a Caddyfile block with two ports does in
// JSON: they are on two servers that bind the same addresses, and have the same options.
func mayBeOneBlock(a, b *Handler) bool {
	optionsA, errA := json.Marshal(a)
	optionsB, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(optionsA, optionsB) && a.server() != b.server() && slices.Equal(a.binds(), b.binds())
}

// haveLikeGuards tells handlers apart by their routes, which must be complete.
func haveLikeGuards(a, b *Handler) bool { return a.gate.HasGuards() == b.gate.HasGuards() }

// binds returns the addresses that the handler's server listens on, without their ports.
func (h *Handler) binds() (hosts []string) {
	for _, listen := range h.server().Listen {
		address, _ := caddy.ParseNetworkAddress(listen) // Caddy refuses one that does not parse.
		hosts = append(hosts, address.Host)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
