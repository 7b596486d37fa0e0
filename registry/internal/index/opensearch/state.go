package opensearch

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/caddyard/caddy-ard/registry/internal/index"
)

// state says which of the registry's indexes exist.
type state struct {
	owner string
	// live is the index behind the alias, and building the one that is to replace it. Either may be empty.
	live, building string
	// shards is the number of shards that live has.
	shards int
	// outdated is set if live has an earlier mappingVersion.
	outdated bool
	// all has every index that was created for this alias and owner, except those of a later mappingVersion.
	all []string
	// targets has the same indexes, which a change must all reach. If two requests for
	// a rebuild have each created an index, either may be the one that goes live.
	targets []target
}

// target is an index to write to.
type target struct {
	// alias is its writeAlias.
	alias string
	// outdated is set if it has an earlier mappingVersion.
	outdated bool
}

// fit removes from a document the fields that the index would reject.
func (t target) fit(document object) object {
	if t.outdated {
		maps.DeleteFunc(document, func(field string, _ any) bool { return slices.Contains(addedFields, field) })
	}
	return document
}

// writeAlias returns the alias that writes to an index go through. It is deleted with the index.
func writeAlias(indexName string) string { return indexName + ".write" }

// unusableError means that the alias belongs to an index that this server must leave alone.
type unusableError struct{ error }

// readState reads which indexes exist. The cluster manager answers, so the state includes every acknowledged change.
func (ix *Index) readState(ctx context.Context, store index.Store) (state, error) {
	owner, err := store.Owner(ctx)
	if err != nil {
		return state{}, fmt.Errorf("reading the index's owner from the storage: %w", err)
	}
	const parameters = "?ignore_unavailable=true&expand_wildcards=all&filter_path=*.aliases,*.mappings._meta,*.settings.index.number_of_shards"
	reply, err := ix.client.call(ctx, http.MethodGet, "/"+ix.alias+","+ix.alias+".*"+parameters, nil)
	if err != nil {
		return state{}, err
	}
	return parseState(ix.alias, owner, reply.Map())
}

func parseState(alias, owner string, indexes map[string]gjson.Result) (state, error) {
	s := state{owner: owner}
	for _, name := range slices.Sorted(maps.Keys(indexes)) {
		meta, aliases := indexes[name].Get("mappings._meta.ard_registry"), indexes[name].Get("aliases").Map()
		version := meta.Get("version").Int()
		isLive := name == alias || aliases[alias].Exists()
		// A copy that an operator has restored under another name lacks the write alias.
		isOurs := strings.HasPrefix(name, alias+".") && meta.Get("owner").Str == owner && aliases[writeAlias(name)].Exists()
		switch {
		case isLive && meta.Exists() && meta.Get("owner").Str != owner:
			return state{}, unusableError{fmt.Errorf("the name %s belongs to a registry with another storage or id; set another name in the index option, or delete that index", alias)}
		case isLive && (!isOurs || s.live != ""):
			return state{}, unusableError{fmt.Errorf("the name %s belongs to an index that this registry did not create; set another name in the index option", alias)}
		case isLive && version > mappingVersion:
			return state{}, unusableError{fmt.Errorf("a newer release has built the index %s; upgrade this server, or delete that index", alias)}
		case !isOurs || version > mappingVersion:
			continue
		case isLive:
			s.live, s.outdated = name, version < mappingVersion
			s.shards = int(indexes[name].Get("settings.index.number_of_shards").Int())
		case s.building == "" && version == mappingVersion:
			s.building = name
		}
		s.all = append(s.all, name)
		s.targets = append(s.targets, target{writeAlias(name), version < mappingVersion})
	}
	return s, nil
}
